"""The package works where there is no checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, **options
    ).stdout


def test_a_wheel_and_a_git_url_both_install_a_working_command(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    for number, package in enumerate([*tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"]):
        run(programs / "pip", "install", package)
        result = json.loads(
            run(programs / "dfs", "select", "example:wine", "--json", "--out", number, cwd=tmp_path)
        )
        assert "flavanoids" in result["selected"]
        assert "flavanoids" in (tmp_path / str(number) / "report.html").read_text()
        run(programs / "pip", "uninstall", "--yes", "dask-feature-selection")
