import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.helpers import QUICK, as_json, contents, dfs, refusal
from tests.helpers import planted

JOB = 'command = "select"\ndata = "lake"\ntarget = "y"\nmethod = "pearson"\n'


def job(text, path="job.toml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")
    return path


def test_a_job_is_the_same_run_as_its_command_line(lake):
    keys = 'k = 2\nexclude = ["x5", "x4"]\nwhere = "x3 > -2"\nfail-on = "possible_leak"\ntogether.a = ["x2", "x3"]'
    options = '--k 2 --exclude x5 --exclude x4 --where "x3 > -2" --fail-on possible_leak'
    typed = as_json("select", lake, *QUICK, *shlex.split(options), "--together", "a=x2", "--together", "a=x3")
    filed = as_json("run", job(JOB + keys))
    assert (filed["settings"], filed["key"]) == (typed["settings"], typed["key"])


def test_a_finished_job_does_nothing(lake):
    first = dfs("run", job(JOB + 'k = 2\nout = "run"'))
    before = contents(Path("run"))
    again = dfs("run", "job.toml", "--workers", 1)
    assert (again.stdout, contents(Path("run"))) == (first.stdout, before)
    assert "already holds this run" in again.stderr


def test_a_file_saved_on_windows_works(lake):
    Path("job.toml").write_text(JOB + "k = 2\n", encoding="utf-8-sig", newline="\r\n")
    assert as_json("run", "job.toml")["selected"] == ["x0", "x1"]


def test_switches_follow_the_file(lake):
    assert json.loads(dfs("run", job(JOB + "k = 2\njson = true\ndry_run = true")).stdout)["dry_run"]
    assert "Keep 2" in dfs("run", job(JOB + "k = 2\njson = false")).stdout


def test_variables_fill_any_value_and_win_over_defaults(lake):
    job(JOB + 'k = "${k}"\n[variables]\nk = 1')
    assert as_json("run", "job.toml")["selected"] == ["x0"]
    assert as_json("run", "job.toml", "--set", "k=2")["selected"] == ["x0", "x1"]


@pytest.mark.parametrize("name", ["007", "1e3", "a=b", "--k", "${other}", "$(id)", 'x"\nk = 1', "price$"])
def test_values_stay_text(lake, name):
    planted(100, 3).rename(columns={"y": name}).to_parquet("odd.parquet")
    job('command = "rank"\ndata = "odd.parquet"\nmethod = "pearson"\ntarget = "${name}"')
    assert as_json("run", "job.toml", "--set", f"name={name}")["target"] == name


def test_a_doubled_dollar_is_no_variable(lake):
    planted(100, 3).rename(columns={"y": "${y}"}).to_parquet("odd.parquet")
    job('command = "rank"\ndata = "odd.parquet"\nmethod = "pearson"\ntarget = "$${y}"')
    assert as_json("run", "job.toml")["target"] == "${y}"


def test_paths_start_where_they_were_written(lake, monkeypatch):
    keys = 'k = 1\nout = "runs/${day}"\nexclude = "@ids.txt"'
    job(JOB.replace('"lake"', '"${lake}"') + keys, "jobs/a.toml")
    Path("jobs/ids.txt").write_text("x0\n")
    assert as_json("run", "jobs/a.toml", "--set", "lake=lake", "--set", "day=1")["selected"] == ["x1"]
    assert Path("jobs/runs/1/run.json").exists()
    monkeypatch.chdir("jobs")
    assert "already holds" in dfs("run", "a.toml", "--set", "lake=../lake", "--set", "day=1").stderr


def test_the_command_line_wins(lake):
    job(JOB + 'k = 1\nout = "filed"\nworkers = 2')
    assert as_json("run", "--workers", 1, "job.toml", "--out", "typed")["cluster"]["threads"] == 1
    assert (Path("typed").exists(), Path("filed").exists()) == (True, False)


def test_apply_and_report_are_jobs_too(lake):
    dfs("run", job(JOB + 'k = 1\nout = "run"'))
    job('command = "apply"\nrun = "run"\ndata = "lake"\noutput = "kept"')
    assert "no --dry-run" in refusal("run", "job.toml", "--dry-run")
    dfs("run", "job.toml")
    assert list(pd.read_parquet("kept")) == ["x0", "y"]
    assert dfs("run", job('command = "report"\nrun = "run"')).stdout.endswith("run/report.html\n")


@pytest.mark.parametrize(
    ("text", "arguments", "named"),
    [
        (JOB + "exlude = 'x0'", "", "no key 'exlude'. Did you mean 'exclude'"),
        (JOB + "fit_rows = 100\nfit-rows = 200", "", "twice"),
        (JOB + "k = 2.5", "", "the key 'k'"),
        (JOB + "k = true", "", "'k' takes a value"),
        (JOB + "k = [1, 2]", "", "'k' takes one value"),
        (JOB + "overwrite = 'perhaps'", "", "the key 'overwrite'"),
        (JOB + "out = '${runs}/${date}'", "--set runs=a", "--set date=VALUE"),
        (JOB + "out = '${date}'", "--set dat=1", "Did you mean 'date'"),
        (JOB + "variables = 1", "", "'variables' must be a table"),
        (JOB + "k: 2", "", "line 5"),
        (JOB.replace("select", "selekt"), "", "Did you mean 'select'"),
        ("data = 'lake'", "", "'command' is missing"),
        ("command = 'rank'", "", "needs the key 'data'"),
    ],
)
def test_a_faulty_job_is_refused_by_name(lake, text, arguments, named):
    message = refusal("run", job(text), *arguments.split())
    assert message.startswith("Error: job.toml: ")
    assert named in message


def test_an_absent_file_and_an_empty_variable_are_refused(lake):
    assert "absent.toml" in refusal("run", "absent.toml")
    assert "'runs' has no value" in refusal("run", job(JOB + "out = '${runs}/x'"), "--set", "runs=")
