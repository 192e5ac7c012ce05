import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public tables are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def known_answers(public_data):
    return json.loads((public_data / "answers.json").read_text())


@pytest.fixture(scope="session")
def two_workers():
    """A client of two worker processes. It is not the default client, so tests opt in with `cluster=`."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["whole", "in pieces"])
def any_partitioning(request, monkeypatch):
    """Runs a test on one piece, then on uneven ones: a single row, none at all, and small batches."""
    from tests.helpers import cut_into_pieces

    if request.param == "in pieces":
        cut_into_pieces(monkeypatch, [1, 3, 3, 40, 77, 150, 151, 260, 333, 420, 1000], batch=211)
