"""Folders that a release wrote must open for ever. Add folders here, and never regenerate one.

They were made from example:wine. Each lacks only report.html, which is rebuilt from the rest.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import dfs as library
from tests.cli.helpers import as_json, dfs

RELEASED = Path(__file__).parent / "released"
FOLDERS = sorted(RELEASED.glob("*/*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_released_folder_opens_whole(folder, tmp_path):
    result = library.load(folder)
    tables = {"ranking": result.record.ranking, "curve": result.record.curve, **result.record.tables}
    for path in folder.glob("*.parquet"):
        pd.testing.assert_frame_equal(tables[path.stem], pd.read_parquet(path))
    assert (result.run["command"], result.run["rows"]) == (folder.name, 178)
    assert "178 rows" in str(result)

    dfs("report", shutil.copytree(folder, tmp_path / "copy"))
    assert "flavanoids" in (tmp_path / "copy/report.html").read_text(encoding="utf-8")


def test_format_1_gives_its_answers(tmp_path):
    select, rank, compare = (RELEASED / "format-1" / name for name in ("select", "rank", "compare"))
    selected = ["flavanoids", "color_intensity", "proline", "alcohol"]
    assert library.load(select).features == selected
    assert library.load(rank).top(2) == ["flavanoids", "proline"]
    assert library.load(compare).winner == "mrmr"

    dfs("apply", select, "example:wine", tmp_path / "kept")
    assert set(pd.read_parquet(tmp_path / "kept")) == {*selected, "target"}
    later = as_json("select", "example:wine", "--method", "f_test", "--k", 2, "--previous", select)
    assert later["changes"]["left"] == ["color_intensity", "alcohol"]
