"""The reference page is complete."""

import re
from pathlib import Path

from dfs.cli import main
from dfs.notes import CODES

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")


def test_the_page_has_every_option_and_no_other():
    flags = {
        flag
        for command in main.commands.values()
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
        if flag.startswith("--")
    }
    assert set(re.findall(r"--[a-z][a-z-]*", PAGE)) - {"--help", "--version"} == flags


def test_the_page_has_every_note_code_and_no_other():
    assert set(re.findall(r"^\| `(\w+)` \|", PAGE.partition("## Note codes")[2], re.MULTILINE)) == set(CODES)
