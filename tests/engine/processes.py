"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def environment(first_on_path=None, **variables):
    path = os.pathsep.join(str(each) for each in (first_on_path, ROOT) if each)
    return os.environ | {"PYTHONPATH": path} | variables


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return outcome


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def family(process_id):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process_id)
        return [parent, *parent.children(recursive=True)]
    return []


def listening_hosts(processes):
    connections = [connection for each in processes for connection in each.net_connections()]
    return {each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(process):
    """End a `Popen` and whatever it started."""
    if process.poll() is None:
        for each in family(process.pid):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


class RealCluster:
    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.file = folder / "scheduler.json"
        self.processes = []

    def start_scheduler(self, *options, env=None):
        self.file.unlink(missing_ok=True)
        self.scheduler = self._dask(
            "scheduler", "--port", "0", "--scheduler-file", self.file, *options, env=env
        )
        eventually(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        return self.address

    def start_worker(self, *options, env=None):
        return self._dask("worker", self.address, "--nthreads", "1", "--no-nanny", *options, env=env)

    def start(self, command, env=None):
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=env or environment(), stdout=log, stderr=log
            )
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            kill(process)

    def _dask(self, *arguments, env):
        return self.start([sys.executable, "-m", "dask", *arguments, *LOOPBACK], env)
