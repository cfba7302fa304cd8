import io
import sys
import time

from invscat.cli import progress_display
from invscat.cli.progress_display import show_progress


def test_progress_description_is_not_markup(monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with show_progress() as progress:
        progress("rig[v2] [/a]", 0.5)
    assert "rig[v2] [/a]" in stream.getvalue()


def test_time_left_omits_the_time_before_the_first_progress(monkeypatch, capsys):
    clock = {"seconds": 0}
    monkeypatch.setattr(time, "monotonic", lambda: clock["seconds"])
    with show_progress() as progress:
        for seconds, fraction in ((0, 0), (100, 0.1), (130, 0.4)):
            clock["seconds"] = seconds
            progress("Solving", fraction)
    assert capsys.readouterr().err.splitlines()[-1] == " 40% Solving, about 0:01:00 left"


def test_status_is_repeated_without_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress_display, "_MAX_SILENCE_SECONDS", 0.02)
    with show_progress() as progress:
        progress("Solving", 0.01)
        time.sleep(0.5)
    assert capsys.readouterr().err.count("1% Solving") >= 2
