import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dfs import ClusterError
from dfs.results import Result
from tests.cli.helpers import QUICK, as_json, contents, dfs, refusal
from tests.helpers import noise, planted

DRAW_REPORT = Result.to_html


def test_standard_output_holds_the_result_alone(lake):
    result = dfs("select", lake, *QUICK, "--k", 9)
    assert "Keep 6 of 6 columns" in result.stdout
    assert "Note [fewer_than_asked]" in result.stderr
    assert "Note" not in result.stdout


def test_long_names_that_differ_only_in_the_middle_are_told_apart(lake):
    names = {f"x{days}": f"{'mean_' * 10}{days}_days{'_before' * 10}" for days in (0, 1)}
    planted(100, 3).rename(columns=names).to_parquet("long.parquet")
    table = dfs("rank", "long.parquet", *QUICK).stdout
    assert "_0_days" in table and "_1_days" in table


def test_json_is_the_content_of_run_json(lake):
    result = dfs("select", lake, *QUICK, "--k", 2, "--out", "run", "--json")
    assert result.stdout == Path("run/run.json").read_text()


def test_what_a_method_prints_stays_out_of_the_result(lake, monkeypatch):
    monkeypatch.setattr("dfs.methods.Pearson.check", lambda *_: print("chatter"))
    result = dfs("rank", lake, *QUICK, "--json")
    assert json.loads(result.stdout)["command"] == "rank"
    assert "chatter" in result.stderr


def test_quiet_silences_progress_and_notes(lake):
    assert dfs("select", lake, *QUICK, "--k", 9, "--quiet").stderr == ""


def test_a_note_that_fails_the_run_exits_with_3_and_is_shown_even_when_quiet(lake):
    command = ("select", lake, *QUICK, "--k", 9, "--fail-on", "fewer_than_asked", "--quiet", "--out", "run")
    for _ in ("first", "finished"):
        assert dfs(*command, exits=3).stderr.startswith("Failed [fewer_than_asked]")


def test_selecting_nothing_exits_with_3(tmp_path):
    noise(300, 4).rename(columns={"x3": "y"}).to_parquet(tmp_path / "noise.parquet")
    run = as_json("select", tmp_path / "noise.parquet", *QUICK, "--fdr", 0.001, exits=3)
    assert (run["selected"], run["failed"]) == ([], ["nothing_selected"])


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        (ClusterError("No workers came."), 1, "Error: No workers came.\n"),
        (KeyboardInterrupt(), 130, "Stopped.\n"),
    ],
)
def test_other_failures_have_their_own_codes(lake, monkeypatch, fault, code, message):
    def fail(*_):
        raise fault

    monkeypatch.setattr("dfs.api.session.connect", fail)
    assert dfs("rank", lake, *QUICK, exits=code).stderr == message


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("rank absent --target y", "absent"),
        ("rank lake --target Y", "Did you mean 'y'"),
        ("rank lake", "--target"),
        ("rank lake --target y --method spearmann", "Did you mean 'spearman'"),
        ("rank lake --target y --memory 4", "--memory"),
        ("rank lake --target y --storage-option anon", "KEY=VALUE"),
        ("rank lake --target y --fail-on leak", "--fail-on"),
        ("rank lake --target y --exclude @absent.txt", "absent.txt"),
        ("rank example:vine", "wine"),
        ("select lake --target y --k two", "--k"),
        ("select lake --target y --k 2 --fdr 0.1", "different rules"),
        ("select lake --target y --method pca --method ols", "one --method"),
        ("select lake --target y --fit-rows some", "--fit-rows"),
        ("compare lake --target y --sizes 5,x", "--sizes"),
        ("report lake", "no run.json"),
        ("apply absent lake kept", "dfs select DATA --target COL --out DIR"),
        ("apply lake/part-0.parquet run kept", "is a file, not a run folder"),
        ("select lake y", "No option or argument takes 'y'"),
        ("rank lake/part-0.parquet lake/part-1.parquet --target y", "put a glob or a --where in quotes"),
        ("rank lake --target y --k 2", "--k is an option of select, not of rank"),
        ("rank lake --traget y", "--target"),
    ],
)
def test_bad_input_gets_one_message(lake, arguments, named):
    assert named in refusal(*arguments.split())


def test_apply_keeps_the_target_the_roles_and_the_partitions(lake):
    planted(600, 6).assign(w=2.0, region=["a", "b"] * 300).to_parquet("wide", partition_cols=["region"])
    dfs("select", "wide", *QUICK, "--k", 2, "--weight", "w", "--out", "run")
    assert dfs("apply", "run", "wide", "kept").stdout == "Wrote 600 rows to kept\n"
    assert sorted(path.name for path in Path("kept").glob("*=*")) == ["region=a", "region=b"]
    pd.testing.assert_frame_equal(
        pd.read_parquet("kept"), pd.read_parquet("wide")[["x0", "x1", "y", "w", "region"]]
    )


def test_apply_refuses_failed_runs_and_rankings(lake):
    dfs("select", lake, *QUICK, "--k", 9, "--fail-on", "fewer_than_asked", "--out", "failed", exits=3)
    dfs("rank", lake, *QUICK, "--out", "ranked")
    assert "failed on 'fewer_than_asked'" in refusal("apply", "failed", lake, "kept")
    assert "selects nothing" in refusal("apply", "ranked", lake, "kept")
    assert not Path("kept").exists()


@pytest.mark.parametrize("output", ["lake", "lake/kept", "run", "run/ranking.parquet"])
def test_apply_never_writes_over_its_input_or_its_run(lake, output):
    dfs("select", lake, *QUICK, "--k", 2, "--out", "run")
    before = contents(Path())
    assert output in refusal("apply", "run", lake, output, "--overwrite")
    assert contents(Path()) == before


def test_report_is_rebuilt_without_the_data(lake, monkeypatch):
    dfs("rank", lake, *QUICK, "--out", "run")
    monkeypatch.setattr(Result, "to_html", DRAW_REPORT)
    Path("run/report.html").unlink()
    lake.rename("elsewhere")
    dfs("report", "run")
    assert "x0" in Path("run/report.html").read_text()
    assert not Path("run/_unfinished").exists()


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from dfs.cli import main\n"
        "for command in ([], *([name] for name in main.commands)):\n"
        "    main([*command, '--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert not {"numpy", "pandas", "pyarrow", "dask", "numba", "rich", "fsspec"} & set(loaded.split())
