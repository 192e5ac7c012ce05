"""The command on the page is run, and must give the same run."""

import shlex

import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge

import dfs
from dfs.cli import main
from dfs.report.repeat import repeat
from tests.helpers import planted


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"y": "<y>", "x3": "-x 3", "x4": "it's $HOME"}
    planted(200, 7).rename(columns=names).to_parquet("-my data.parquet")
    return "-my data.parquet"


def assert_repeats(result):
    command, *words = shlex.split(repeat(result.run).code.replace("\\\n", ""))
    done = CliRunner().invoke(main, [words[0], "--json", "--quiet", *words[1:]])
    assert (command, done.exit_code) == ("dfs", 0), done.output
    assert f'"key": "{result.run["key"]}"' in done.stdout


def test_a_selection_with_awkward_values(path):
    columns = {"exclude": ["-x 3"], "always_keep": "it's $HOME", "together": {"pair": ["x5", "x6"]}}
    options = {"where": ["x0 > -2"], "model": "linear", "clip": False, "seed": 3}
    assert_repeats(dfs.select(path, "<y>", "pearson", k=3, **columns, **options))


def test_a_ranking_with_switches_and_method_objects(path):
    assert_repeats(dfs.rank(path, "<y>", ["pearson", dfs.methods.Pca(components=2)], intervals=True))


def test_a_comparison(path):
    assert_repeats(dfs.compare(path, "<y>", ["pearson", "ols"], "linear", [1, 2]))


def test_python_objects_give_a_python_call():
    data = planted(200, 4)
    target = data.pop("y").to_numpy()
    result = dfs.select(data, target, "pearson", k=2, model=Ridge(alpha=2))
    again = repeat(result.run)
    assert again.in_python
    repeated = eval(again.code, {"dfs": dfs, "data": data, "target": target, "Ridge": Ridge})
    assert (repeated.features, repeated.run["settings"]) == (result.features, result.run["settings"])
