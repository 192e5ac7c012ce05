"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from dfs.cli import main
from dfs.notes import CODES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for block in blocks(page, "python"):
        exec(block, names)
    assert "dfs" in names


def commands(page):
    lines = "".join(blocks(page, "(?:sh|bash|console)?")).replace("\\\n", "").splitlines()
    runnable = [line.removeprefix("$ ") for line in lines if re.match(r"(\$ )?dfs \w+ example:", line)]
    return [shlex.split(line, comments=True)[1:] for line in runnable]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_on_example_tables_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in commands(page):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "module", ["dfs.api.ranking", "dfs.api.selecting", "dfs.selector", "dfs.table.roles"]
)
def test_docstring_examples_hold(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted > failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_note_has_a_listed_and_documented_code():
    source = "".join(path.read_text() for path in (ROOT / "dfs").rglob("*.py") if path.name != "notes.py")
    manual = (ROOT / "docs" / "command-line.md").read_text()
    assert set(re.findall(r'Note\(\s*"(\w+)"', source)) <= set(CODES)
    assert [code for code in CODES if f'"{code}"' not in source or f"`{code}`" not in manual] == []
