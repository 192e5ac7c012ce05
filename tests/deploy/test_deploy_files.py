"""Each file in deploy/, checked as far as it can be without its platform. Nothing here starts a cluster."""

import fnmatch
import inspect
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.resources import files
from pathlib import Path
from string import Template

import pytest
import yaml

from dfs.cli import main
from dfs.engine.cluster_file import read_cluster_file

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def load_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def check_command(words):
    """Parse a command line with the real command's own parser, without running it."""
    program, name, *arguments = words
    if program == "dask":
        from distributed.cli import dask_scheduler, dask_worker

        command = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}[name]
        assert command.make_context(name, arguments).params["preload_argv"] == ()
        return
    assert (program, name) == ("dfs", "run")
    job = ROOT / arguments[0].removeprefix("/app/")
    main.commands[name].make_context(name, [str(job), *arguments[1:]])
    variables = {each.split("=")[1] for each in arguments if each.startswith("--set=")}
    content = tomllib.loads(job.read_text())
    assert variables | set(content.get("variables", ())) == set(Template(str(content)).get_identifiers())


@pytest.fixture
def dfs_arguments(tmp_path):
    """Runs a shell command where `dfs` only prints its arguments, and returns them."""
    (tmp_path / "dfs").write_text('#!/bin/sh\nprintf "%s\\n" dfs "$@"')
    (tmp_path / "dfs").chmod(0o755)

    def run(command, **variables):
        env = os.environ | variables | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.check_output(command, env=env, text=True).splitlines()

    return run


def test_the_dockerfile_copies_what_exists():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    copied = [source for line in lines if line.startswith("COPY") for source in shlex.split(line)[1:-1]]
    admitted = fnmatch.filter((DEPLOY / "Dockerfile.dockerignore").read_text().split(), "!*")
    assert {f"!{source}" for source in copied} == set(admitted)
    assert [source for source in copied if not (ROOT / source).exists()] == []
    (extras,) = [line.split("=")[1].split(",") for line in lines if line.startswith("ARG EXTRAS")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(extras) <= set(project["optional-dependencies"])


@pytest.mark.slow
def test_the_compose_file():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    env = os.environ | {"DATE": "2027-01-01", "LAKE": "/data/lake", "RUNS": "/data/runs"}
    output = subprocess.check_output([*compose, "-f", DEPLOY / "compose.yaml", "config"], env=env)
    services = yaml.safe_load(output)["services"]
    assert services["job"]["volumes"][0] == services["worker"]["volumes"][0]
    for service in services.values():
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
        assert "ports" not in service
        check_command(service["command"])


def strict(schema):
    """Kubernetes drops a field that it does not know, so a misspelt one must fail here."""
    if isinstance(schema, list):
        return [strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


@pytest.mark.slow
def test_the_dask_job():
    jsonschema = pytest.importorskip("jsonschema")
    chart = (
        files(pytest.importorskip("dask_kubernetes")) / "operator/deployment/helm/dask-kubernetes-operator"
    )
    (version,) = yaml.safe_load((chart / "crds/daskjob.yaml").read_text())["spec"]["versions"]
    job = load_yaml("kubernetes/daskjob.yaml")
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.Draft4Validator(schema).validate(job["spec"])
    cluster = job["spec"]["cluster"]["spec"]
    assert job["apiVersion"] == f"kubernetes.dask.org/{version['name']}"
    assert cluster["scheduler"]["service"]["selector"]["dask.org/cluster-name"] == job["metadata"]["name"]
    for pod in (job["spec"]["job"], cluster["worker"], cluster["scheduler"]):
        check_command(pod["spec"]["containers"][0]["args"])


@pytest.mark.slow
def test_the_cron_job(dfs_arguments):
    job = load_yaml("kubernetes/cronjob.yaml")
    pytest.importorskip("kubernetes_validate").validate(job, "1.31", strict=True)
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each["value"] for each in container["env"]}
    check_command(dfs_arguments(container["command"] + container["args"], **variables))


def test_the_slurm_script(dfs_arguments):
    words = dfs_arguments(["bash", DEPLOY / "slurm.sh", "2027-01-01", "/a lake", "/runs"])
    check_command(words)
    assert "--set=lake=/a lake" in words
    assert "usage:" in subprocess.run(["bash", DEPLOY / "slurm.sh"], capture_output=True, text=True).stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ec2", "gateway", "slurm"])
def test_cluster_files_fit_their_classes(name):
    file = read_cluster_file(DEPLOY / "clusters" / f"{name}.toml")
    pytest.importorskip(file.class_name.rpartition(".")[0])
    cluster_class = file.cluster_class()
    # These classes pass unknown arguments on to their parents, and to their class of batch job.
    takers = [*cluster_class.__mro__, *getattr(cluster_class, "job_cls", object).__mro__]
    assert set(file.arguments) <= {
        name for each in takers for name in inspect.signature(each.__init__).parameters
    }
    inspect.signature(cluster_class.adapt).bind(None, **file.adapt or {})


def test_the_tls_file(tmp_path):
    shutil.copy(DEPLOY / "clusters" / "tls.toml", tmp_path)
    (tmp_path / "certificates").mkdir()
    for name in ("ca.pem", "client.pem", "client.key"):
        (tmp_path / "certificates" / name).touch()
    assert read_cluster_file(tmp_path / "tls.toml").tls["key"] == str(tmp_path / "certificates/client.key")


RENDER_DAG = """
import datetime, json, runpy, sys, types
from airflow.sdk.execution_time import macros

dag = runpy.run_path(sys.argv[1])["dag"]
dag.validate()
(task,) = dag.tasks
run = types.SimpleNamespace(logical_date=None, run_after=datetime.datetime(2027, 1, 2, 3))
task.render_template_fields({"dag_run": run, "macros": macros, "params": dag.params.dump()})
print(json.dumps([task.bash_command, task.env]))
"""


@pytest.mark.slow
def test_the_airflow_dag(dfs_arguments, tmp_path):
    # Airflow pins many packages, so it may live in an environment of its own.
    python = os.environ.get("AIRFLOW_PYTHON") or (pytest.importorskip("airflow") and sys.executable)
    output = subprocess.check_output(
        [python, "-c", RENDER_DAG, DEPLOY / "airflow_dag.py"],
        env=os.environ | {"AIRFLOW_HOME": str(tmp_path)},
    )
    command, variables = json.loads(output.splitlines()[-1])
    words = dfs_arguments(["bash", "-c", command], **variables)
    check_command(words)
    assert "--set=date=2027-01-01" in words
