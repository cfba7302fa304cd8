"""The Sphinx configuration of the manual. `make docs` builds it."""

import re

import typer

import invscat
from invscat.cli.app import app as command_line

project = "invscat"
author = "The invscat developers"
release = invscat.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
# Links to headings use the same anchors as in a repository browser.
myst_heading_anchors = 3
# Otherwise the two hyphens of an option become a dash.
smartquotes = False

# Docstrings put names between single backticks, and describe each argument's type in words.
default_role = "code"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
napoleon_use_ivar = True
# Keeps one entry for arguments that share a description.
napoleon_use_param = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"invscat {release}"
html_show_copyright = False


def escape_formula_symbols(app, kind, name, documented_object, options, lines):
    """Escape * and | outside backticks: shapes such as (B, *cells) would start reStructuredText markup."""
    for index, line in enumerate(lines):
        lines[index] = re.sub(r"(`[^`]*`)|([*|])", lambda match: match[1] or rf"\{match[2]}", line)


def format_command_section(name, command):
    """Return a Markdown section with the usage of `command`, and a table of its arguments and options."""
    context = typer.Context(command, info_name=f"invscat {name}")
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [f"| `{usage}` | {escape_markdown(description)} |" for usage, description in records]
    usage = command.get_usage(context).removeprefix("Usage: ")
    return "\n".join(
        [f"\n## {name}\n", command.help, f"\n`{usage}`\n", "| Option | Meaning |", "|---|---|", *rows, ""]
    )


def escape_markdown(text):
    return re.sub(r"([|*<\[])", r"\\\1", text)


def append_command_sections(app, page_name, source):
    if page_name == "commands":
        commands = typer.main.get_command(command_line).commands
        source[0] += "".join(format_command_section(name, command) for name, command in commands.items())


def setup(app):
    app.connect("source-read", append_command_sections)
    # Napoleon, at the default priority of 500, adds markup that must stay unescaped.
    app.connect("autodoc-process-docstring", escape_formula_symbols, priority=400)
