import pytest

from dfs.engine import connect
from tests.engine.processes import RealCluster


@pytest.fixture(params=["threads", "processes"])
def engine(request):
    cluster = "threads" if request.param == "threads" else request.getfixturevalue("two_workers")
    with connect(cluster, workers=2) as connected:
        yield connected


@pytest.fixture
def real_cluster(tmp_path):
    cluster = RealCluster(tmp_path / "cluster")
    yield cluster
    cluster.close()
