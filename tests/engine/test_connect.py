import json
import os
import subprocess
import sys

import distributed
import psutil
import pytest

from dfs.engine import Job, connect
from dfs.engine.cluster_file import read_cluster_file
from dfs.errors import ClusterError, InputError
from tests.engine import work
from tests.engine.processes import environment, family, free_port, is_alive, listening_hosts


def test_threads_load_no_cluster_code_and_restore_native_threads():
    script = """
import os, sys
from threadpoolctl import threadpool_info
from dfs.engine import Job, connect
from tests.engine import work

with connect() as engine:
    assert engine.kind == "threads"
    assert engine.compute([Job(work.native_thread_counts)], "late") == [{("blas", 1), ("openmp", 1)}]
assert "distributed" not in sys.modules
assert os.environ["OMP_NUM_THREADS"] == "2" and "MKL_NUM_THREADS" not in os.environ
assert {each["num_threads"] for each in threadpool_info()} == {2}
"""
    if os.cpu_count() < 2:
        pytest.skip("OpenBLAS takes no more threads than there are cores")
    env = {name: value for name, value in environment().items() if not name.endswith("_NUM_THREADS")}
    env["OMP_NUM_THREADS"] = "2"
    run = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_a_local_cluster_is_private_quiet_and_temporary(capfd):
    before = set(family(os.getpid()))
    with connect("local", workers=2, memory="1GB") as engine:
        workers = [psutil.Process(each) for each in engine.client.run(os.getpid).values()]
        assert listening_hosts([psutil.Process(), *workers]) == {"127.0.0.1"}
        assert engine.describe() == {
            "kind": "local",
            "workers": 2,
            "threads": 2,
            "memory": 10**9,
            "task_memory": 250 * 10**6,
        }
    assert before.isdisjoint(workers)
    assert not any(map(is_alive, workers))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("way", ["client", "cluster", "address", "file", "toml", "environment", "current"])
def test_ways_to_name_a_running_cluster(two_workers, way, tmp_path, monkeypatch):
    address = two_workers.scheduler.address
    (tmp_path / "file").write_text(json.dumps({"address": address}))
    (tmp_path / "toml").write_text(f'address = "{address}"')
    if way == "environment":
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", address)
    named = {"client": two_workers, "cluster": two_workers.cluster, "address": address}
    cluster = (named | {"file": tmp_path / "file", "toml": str(tmp_path / "toml")}).get(way)
    current = two_workers.as_current() if way == "current" else monkeypatch.context()
    with current, connect(cluster) as engine:
        assert engine.compute([Job(work.process_id)], "where")[0] in two_workers.run(os.getpid).values()
        assert address not in json.dumps(engine.describe())
    assert two_workers.submit(abs, -1).result() == 1


def test_a_run_inside_a_task_stays_on_its_worker(two_workers):
    def kind():
        distributed.get_client()
        with connect() as engine:
            return engine.kind

    assert two_workers.submit(kind).result() == "threads"


def test_memory_lowers_the_plan_but_never_raises_it(two_workers):
    with connect(two_workers) as unstated, connect(two_workers, memory="100TB") as boastful:
        assert boastful.task_memory == unstated.task_memory
    with connect(two_workers, memory="1GB") as modest:
        assert modest.task_memory == 250 * 10**6


def test_a_cluster_file_starts_an_adaptive_cluster_from_zero(tmp_path):
    file = tmp_path / "cluster.toml"
    file.write_text(
        'class = "distributed.LocalCluster"\n'
        'arguments = { n_workers = 0, threads_per_worker = 2, memory_limit = "1GB" }\n'
        'adapt = { minimum = 0, maximum = 1, interval = "100ms" }'
    )
    with connect(file) as engine:
        worker = psutil.Process(engine.compute([Job(work.process_id)], "where")[0])
        assert (engine.slots, engine.task_memory) == (2, 125 * 10**6)
        assert listening_hosts([psutil.Process()]) == {"127.0.0.1"}
    assert not is_alive(worker)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "lcoal"}, "Did you mean 'local'"),
        ({"cluster": "missing.toml"}, "'missing.toml' is not a file"),
        ({"cluster": 4}, "cluster must be"),
        ({"workers": 0}, "--workers"),
        ({"workers": 1.5}, "--workers"),
        ({"wait": -1}, "--wait"),
        ({"wait": float("nan")}, "--wait"),
        *[({"memory": size}, "is not a size") for size in ("lots", "4", "GB", "-1GB", "", 0)],
        ({"cluster": "local", "memory": "100MB"}, "500MB or more"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message), connect(**options):
        pass


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("not toml", "neither a Dask scheduler file nor"),
        ("{}", "neither a Dask scheduler file nor"),
        ('{"address": 4}', "is not an address"),
        ('address = "nowhere"', "is not an address"),
        ("", "either 'class'"),
        ('clas = "x"', "Did you mean 'class'"),
        ('class = "nowhere.Cluster"', "cannot load the class 'nowhere.Cluster'"),
        ('class = "collections.Counter"', "not a Dask cluster"),
        ('class = "distributed.LocalCluster"\nscale = "4"', "whole number"),
        ('class = "distributed.LocalCluster"\nscale = 4\nadapt = {}', "not both"),
        ('class = "distributed.SpecCluster"\narguments = { workrs = 1 }', "Did you mean 'workers'"),
        ('address = "tcp://127.0.0.1:1"\nscale = 2', "goes with 'class'"),
        ('address = "tls://127.0.0.1:1"\ntls = { ca_file = "a", cert = "b" }', "does not exist"),
    ],
)
def test_bad_cluster_files(tmp_path, content, message):
    file = tmp_path / "cluster.toml"
    file.write_text(content)
    with pytest.raises(InputError, match=message) as caught, connect(file):
        pass
    assert str(file) in str(caught.value)


@pytest.mark.parametrize("content", ['address = "tcp://127.0.0.1:1"', '{"address": "tcp://127.0.0.1:1"}'])
def test_a_cluster_file_as_windows_saves_it(tmp_path, content):
    file = tmp_path / "cluster"
    file.write_text(f"{content}\n", encoding="utf-8-sig", newline="\r\n")
    assert read_cluster_file(file).address == "tcp://127.0.0.1:1"


def test_an_unreachable_scheduler():
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(ClusterError, match=f"Cannot connect .* {address}"), connect(address, wait=0):
        pass
