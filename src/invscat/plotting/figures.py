"""Whole figures. They use no pyplot, so drawing changes no global state and needs no display."""

from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invscat.plotting.antenna_chart import create_antenna_chart
from invscat.plotting.chart_panels import create_chart_panel
from invscat.plotting.image_panels import create_image_panels
from invscat.plotting.layout import Panel, create_panel_figure
from invscat.plotting.object_panels import draw_object_list
from invscat.plotting.pages import Page
from invscat.problem.setup import Setup


def create_page_figure(page: Page) -> Figure:
    """Draw the images of `page`, its objects and its charts."""
    panels = []
    if page.images is not None:
        panels += create_image_panels(page.images)
        if page.report is not None and page.report.objects:
            length_format = page.images.images[0].scene.length_format
            panels.append(Panel(partial(draw_object_list, report=page.report, length_format=length_format)))
    panels += map(create_chart_panel, page.charts)
    figure = create_panel_figure(page.kind, page.title, panels, page.title_color)
    if not page.charts:
        # The title must wrap, since the figure can be as narrow as one panel.
        figure.texts[0].set(wrap=True, fontsize="small")
    return figure


def create_design_figure(
    setup: Setup, subsets: Sequence[Sequence[int]], error_curves: Mapping[str, Sequence[float]]
) -> Figure:
    """Show three labeled curves of the error against the transmitter count, and each count's subset."""
    counts = [len(subset) for subset in subsets]

    def draw_curves(axes: Axes) -> None:
        for (label, errors), style in zip(error_curves.items(), ("o-", "s--", ".:"), strict=True):
            axes.plot(counts, errors, style, label=label, fillstyle="none")
        axes.set(xlabel="transmitter count", ylabel="expected relative RMSE", ylim=(0, None))
        axes.locator_params("x", integer=True)
        axes.legend(fontsize="small")

    def draw_subsets(axes: Axes) -> None:
        for subset in subsets:
            axes.plot(subset, [len(subset)] * len(subset), "o", color="C0")
        axes.set(xlabel="selected transmitter, from 0", ylabel="transmitter count")
        axes.set_xlim(-0.5, setup.transmitters.count - 0.5)
        axes.locator_params(integer=True)

    panels = [Panel(draw_curves), Panel(draw_subsets), create_chart_panel(create_antenna_chart([setup]))]
    return create_panel_figure("design picture", "the best transmitters", panels)
