import re
import sys
import time

import pytest

from dfs.engine import Job, connect, progress


def run(shown):
    with connect("threads", progress=shown) as engine:
        engine.log("500 columns [bold]")
        engine.compute([Job(time.sleep, 0.8)], "Scanning [x]")


def test_lines_off_a_terminal(capsys):
    run(shown=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert re.fullmatch(r"500 columns \[bold]\nScanning \[x]: done in [\d.]+ s\n", err)


def test_bars_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    run(shown=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(part in err for part in ("━", "0/1", "Scanning [x]: done"))


@pytest.mark.parametrize("shown", [False, True])
def test_short_steps_are_quiet(capsys, monkeypatch, shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 60 if shown else 0)
    with connect("threads", progress=shown) as engine:
        engine.log("always")
        engine.compute([Job(abs, 1)], "tiny")
    assert capsys.readouterr() == ("", "always\n" if shown else "")
