"""The HTML report: one file with its data, its script and Plotly's, which makes no network request."""

from collections.abc import Sequence
from importlib.metadata import version

import jinja2
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from invscat.plotting.pages import Page, finding_formatter
from invscat.plotting.plotly_figures import convert_chart, convert_images
from invscat.plotting.report_tables import (
    describe_calibration,
    describe_evaluation,
    describe_rig,
    list_scenes,
)
from invscat.problem.object_text import format_object_table
from invscat.problem.result import Report


def render_report(name: str, pages: Sequence[Page], scene_reports: Sequence[Report] = ()) -> str:
    """Return the HTML document with a section for each of `pages`, of which the first is expanded.

    Args:
        name: the heading, such as the name of the file that is shown.
        scene_reports: of every scene of a result with an axis of scenes, for the table of them.
    """
    figures = [
        {
            "charts": [convert_chart(chart) for chart in page.charts],
            "selection": page.images and convert_images(page.images),
        }
        for page in pages
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("invscat.plotting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "describe_calibration": describe_calibration,
        "describe_evaluation": describe_evaluation,
        "describe_rig": describe_rig,
        "format_finding": finding_formatter.get(),
        "format_object_table": format_object_table,
        "list_scenes": list_scenes,
    }
    return environment.get_template("report.html").render(
        name=name,
        version=version("invscat"),
        pages=pages,
        scene_reports=scene_reports,
        # Plotly's encoder escapes <, > and /, so that no text can end the script element.
        figures_json=to_json_plotly(figures),
        plotly_script=get_plotlyjs(),
    )
