"""Real processes that are killed, stopped or out of disk."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dfs as library
from tests.cli.helpers import QUICK, contents, dfs
from tests.engine.conftest import real_cluster  # noqa: F401
from tests.engine.processes import environment, eventually
from tests.helpers import planted, write_lake

pytestmark = pytest.mark.slow

SCAN = ("rank", "--method", "spearman", "--memory", "100MB")
REFITS = ("select", "--features", "x?", "--fit-rows", "1000", "--folds", "2")
STRIKE_AFTER = 8


class Stage:
    """Runs one command under the witness, with one task at a time."""

    def __init__(self, processes, command, on_cluster):
        self.processes, self.folder = processes, processes.folder
        self.env = environment(WITNESS=str(self.folder))
        write_lake(planted(40_000, 100), self.folder / "lake", [15_000], row_group=10_000)
        self.command = [
            sys.executable,
            "-m",
            "tests.runs.witness",
            *command,
            "lake",
            "--target=y",
            "--workers=1",
        ]
        if on_cluster:
            self.command += ["--cluster", processes.start_scheduler()]
            processes.start_worker("--preload", "tests.runs.witness", env=self.env)

    def start(self, out):
        (self.folder / "log").write_text("")
        return self.processes.start([*self.command, "--out", out], self.env)

    def finish(self, out):
        assert self.start(out).wait() == 0
        return library.load(self.folder / out), self.work_begun()

    def strike(self, out, number):
        (self.folder / "limit").write_text(str(STRIKE_AFTER))
        driver = self.start(out)
        eventually(lambda: self.work_begun() > STRIKE_AFTER)
        eventually(lambda: len(list(self.folder.glob(f"{out}/_unfinished/*/*"))) >= STRIKE_AFTER)
        driver.send_signal(number)
        code = driver.wait()
        (self.folder / "limit").unlink()
        return code

    def work_begun(self):
        return (self.folder / "log").stat().st_size


@pytest.mark.parametrize(
    ("command", "on_cluster", "number", "code"),
    [
        (SCAN, False, signal.SIGKILL, -9),
        (REFITS, False, signal.SIGKILL, -9),
        (SCAN, True, signal.SIGKILL, -9),
        (REFITS, True, signal.SIGKILL, -9),
        (REFITS, False, signal.SIGTERM, 143),
    ],
    ids=["scan", "refits", "scan on a cluster", "refits on a cluster", "SIGTERM"],
)
def test_the_same_command_resumes_after_the_driver_dies(real_cluster, command, on_cluster, number, code):  # noqa: F811
    stage = Stage(real_cluster, command, on_cluster)
    undisturbed, all_work = stage.finish("undisturbed")
    assert stage.strike("struck", number) == code
    assert not (stage.folder / "struck/run.json").exists()

    resumed, work = stage.finish("struck")
    pd.testing.assert_frame_equal(resumed.to_frame(), undisturbed.to_frame())
    # On a cluster, the last results may not have reached the driver when it died.
    assert 0 < work <= all_work - (STRIKE_AFTER // 2 if on_cluster else STRIKE_AFTER)
    assert not (stage.folder / "struck/_unfinished").exists()


@pytest.mark.parametrize("room", [100, 12_000], ids=["at a checkpoint", "at the result"])
def test_a_full_disk_leaves_the_earlier_run_whole(lake, room):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = ("rank", "lake", *QUICK, "--out", "run", "--overwrite", "--json")
    dfs(*command)
    before = contents(Path("run"))
    again = [sys.executable, "-B", "-m", "dfs", *command, "--exclude", "x0"]
    full = subprocess.run(again, preexec_fn=limit_files, capture_output=True, text=True, check=False)
    assert (full.returncode, "Make room" in full.stderr, "Traceback" in full.stderr) == (2, True, False), (
        full.stderr
    )
    assert before.items() <= contents(Path("run")).items()
    assert json.loads(dfs(*command, "--exclude", "x0").stdout)["columns"] == 5
