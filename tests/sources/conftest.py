import pytest

from dfs.engine import connect


@pytest.fixture
def engine():
    with connect(workers=2) as threads:
        yield threads


@pytest.fixture
def cluster(two_workers):
    with connect(cluster=two_workers) as workers:
        yield workers


@pytest.fixture(params=["engine", "cluster"])
def any_engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def small_pieces(monkeypatch):
    """Cut tiny tables as large ones would be."""
    monkeypatch.setattr("dfs.sources.assembly.SMALLEST_PIECE", 1)
    monkeypatch.setattr("dfs.sources.staging.FEWEST_ROWS", 2)
