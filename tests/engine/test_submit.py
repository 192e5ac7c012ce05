import subprocess
import sys

import pytest
from click.testing import CliRunner

from dfs.cli.submit import submit
from tests.engine.processes import environment


def test_the_script_gets_a_client_and_its_arguments(two_workers, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import sys, distributed\n"
        "client = distributed.get_client()\n"
        "print(__name__, sys.argv[1:], client.scheduler.address, client.submit(abs, -4).result())\n"
        "sys.exit(7)"
    )
    address = two_workers.scheduler.address
    result = CliRunner().invoke(submit, ["--cluster", address, str(script), "--workers", "x", "--help"])
    assert (result.exit_code, result.stdout) == (7, f"__main__ ['--workers', 'x', '--help'] {address} 4\n")


def test_a_bad_cluster_is_one_message(tmp_path):
    (tmp_path / "job.py").touch()
    result = CliRunner().invoke(submit, ["--cluster", "lokal", str(tmp_path / "job.py")])
    assert result.exit_code == 2
    assert result.stderr.count("\n") == 1
    assert "Did you mean 'local'" in result.stderr


def test_importing_the_command_loads_nothing_heavy():
    script = "import sys, dfs.cli.submit; print({'numpy', 'dask', 'pyarrow', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize(("cluster", "restart"), [("local", "client.restart()"), ("threads", "")])
def test_dask_submit_runs_an_unguarded_script_once(tmp_path, cluster, restart):
    (tmp_path / "neighbour.py").write_text("def double(x): return 2 * x")
    (tmp_path / "job.py").write_text(
        "import distributed, neighbour\n"
        "print('started', flush=True)\n"
        "def triple(x): return 3 * x\n"
        f"client = distributed.get_client()\n{restart}\n"
        "print(client.submit(triple, client.submit(neighbour.double, 7)).result())\n"
        "raise KeyError('own failure')"
    )
    command = [sys.executable, "-m", "dask", "submit", "--cluster", cluster, "--workers", "1"]
    run = subprocess.run([*command, tmp_path / "job.py"], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stdout) == (1, "started\n42\n")
    assert run.stderr.endswith("KeyError: 'own failure'\n")
