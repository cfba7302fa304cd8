"""`python -m invscat`."""

from invscat.cli.app import run

run()
