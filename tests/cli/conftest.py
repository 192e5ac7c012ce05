from pathlib import Path

import pytest

from tests.helpers import planted, write_lake


@pytest.fixture
def lake(tmp_path, monkeypatch):
    """Two files in which y follows x0, x1 and x2. The test runs in the folder above them."""
    # Drawing the plots would be most of each test.
    monkeypatch.setattr("dfs.results.Result.to_html", lambda result: str(result))
    monkeypatch.chdir(tmp_path)
    return Path(write_lake(planted(600, 6), Path("lake"), [250]))
