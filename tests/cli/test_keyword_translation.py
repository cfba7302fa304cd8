"""The library names Python keywords, and the command prints them as options."""

import ast
import re
from pathlib import Path

import pytest

import invscat
from invscat.cli.keyword_translation import translate_keywords


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give `reference=` and `port_map=`.", "Give --reference and --port-map."),
        ("`cells=64`", "--cells 64"),
        ('`time_convention="+jwt"`', "--time-convention +jwt"),
        ("`check=False`", "--no-check"),
        ("`overwrite=True`", "--overwrite"),
        ("`permittivity=(1.5, 3)`", "--permittivity 1.5,3"),
        ("`variable=data.S`", "--variable data.S"),
        ("`frequencies=2e9`", "--frequencies 2e9"),
        ('`scattered`, `mode = "tm"` and x=1', '`scattered`, `mode = "tm"` and x=1'),
    ],
)
def test_keywords_become_options(message, expected):
    assert translate_keywords(message) == expected


def test_no_library_string_names_an_option():
    package_directory = Path(invscat.__file__).parent
    library_paths = set(package_directory.rglob("*.py")) - set(package_directory.glob("cli/*.py"))
    violations = [
        f"{path}:{node.lineno}"
        for path in sorted(library_paths)
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and re.search(r"(^|[\s`(])(--([a-z]|$)|-o\b)", str(node.value))
    ]
    assert violations == []
