"""A real Dask Gateway with its local backend, on loopback."""

import sys
from contextlib import closing, suppress
from http.client import HTTPConnection

from tests.engine.processes import ROOT, eventually, free_port

_CONFIG = """
c.DaskGateway.address = "127.0.0.1:{private}"
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.Proxy.address = "127.0.0.1:{public}"
c.LocalBackend.clusters_directory = {folder!r}
c.ClusterConfig.scheduler_cmd = [{python!r}, "-m", "dask", "scheduler"]
c.ClusterConfig.worker_cmd = [{python!r}, "-m", "dask", "worker", "--host", "127.0.0.1"]
c.ClusterConfig.environment = {{"PYTHONPATH": {root!r}}}
"""


def start_gateway(cluster):
    """The gateway's process and address. It ends with the other processes of `cluster`."""
    public, config = free_port(), cluster.folder / "gateway_config.py"
    folder = str(cluster.folder / "clusters")
    config.write_text(
        _CONFIG.format(
            public=public, private=free_port(), folder=folder, python=sys.executable, root=str(ROOT)
        )
    )
    process = cluster.start([sys.executable, "-m", "dask_gateway_server", "--config", config])
    eventually(lambda: _is_healthy(public))
    return process, f"http://127.0.0.1:{public}"


def _is_healthy(port):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    return False
