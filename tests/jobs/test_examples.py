"""Everything in jobs/ runs."""

import re
import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

import dfs as library
from tests.cli.helpers import as_json, dfs
from tests.helpers import planted, write_lake

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "jobs"
NAMES = sorted({path.stem for path in JOBS.glob("*.*")})


@pytest.fixture
def days(lake):
    """On the second day x0 and x5 trade places, and on the third a column gives the target away."""
    frame = planted(600, 6)
    write_lake(frame, Path("days/date=1"), [])
    write_lake(frame.rename(columns={"x0": "x5", "x5": "x0"}), Path("days/date=2"), [])
    write_lake(frame.assign(x4=frame.y * 2), Path("days/date=3"), [])


def nightly(day):
    return ("run", JOBS / "nightly.toml", f"--set=date={day}", "--set=lake=days", "--set=runs=runs")


def script_arguments(name):
    return ["1", "days", "runs"] if name == "nightly" else ["lake", "--out", "runs/1"]


def assert_found_the_signal(kind):
    result = library.load("runs/1")
    assert (result.to_frame()["feature"][0], result.run["cluster"]["kind"]) == ("x0", kind)


@pytest.mark.slow
def test_three_nights(days):
    assert as_json(*nightly(1))["selected"] == ["x0", "x1", "x2"]
    changes = as_json(*nightly(2))["changes"]
    assert (changes["entered"], changes["left"]) == (["x5"], ["x0"])
    assert as_json(*nightly(3), exits=3)["failed"] == ["possible_leak"]
    assert "already holds" in dfs(*nightly(2)).stderr


def test_deploy_files_set_just_the_variables_that_the_nightly_job_needs():
    users = [
        path
        for path in (ROOT / "deploy").rglob("*.*")
        if path.suffix != ".pyc" and "nightly.toml" in path.read_text()
    ]
    assert users
    for path in users:
        assert set(re.findall(r'--set="?(\w+)=', path.read_text())) == {"date", "lake", "runs"}, path


@pytest.mark.parametrize("kind", ["threads", pytest.param("cluster", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_job_files(days, request, name, kind):
    cluster = kind if kind == "threads" else request.getfixturevalue("two_workers").scheduler.address
    others = ("run", JOBS / f"{name}.toml", "--set=lake=lake", "--set=out=runs/1")
    dfs(*(nightly(1) if name == "nightly" else others), "--cluster", cluster)
    assert_found_the_signal(kind)


@pytest.mark.parametrize("name", NAMES)
def test_scripts(days, monkeypatch, capsys, name):
    monkeypatch.setattr(sys, "argv", [name, *script_arguments(name)])
    with pytest.raises(SystemExit, match=r"^0$") if name == "nightly" else nullcontext():
        runpy.run_path(str(JOBS / f"{name}.py"), run_name="__main__")
    assert ("f_test" if name == "compare" else "x0") in capsys.readouterr().out
    assert_found_the_signal("threads")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_scripts_through_submit(days, two_workers, name):
    submit = [sys.executable, "-m", "dfs", "submit", "--cluster", two_workers.scheduler.address]
    subprocess.run([*submit, JOBS / f"{name}.py", *script_arguments(name)], check=True)
    assert_found_the_signal("cluster")


@pytest.mark.slow
def test_a_script_starts_a_local_cluster(days):
    subprocess.run(
        [sys.executable, JOBS / "rank.py", *script_arguments("rank"), "--cluster", "local"], check=True
    )
    assert_found_the_signal("local")
