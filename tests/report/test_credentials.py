import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dfs
from tests.helpers import planted

SECRET = "not-a-real-secret"


class OneFile(BaseHTTPRequestHandler):
    """Serves byte ranges, which Parquet needs and the standard library's file server lacks."""

    def do_GET(self):
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        body = self.server.content[int(first) : int(last) + 1 if last else None]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def data(tmp_path):
    planted(50, 3).to_parquet(path := tmp_path / "data.parquet")
    return path


@pytest.fixture
def host(data):
    pytest.importorskip("aiohttp")
    with ThreadingHTTPServer(("127.0.0.1", 0), OneFile) as server:
        server.content = data.read_bytes()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def published(folder):
    return "".join((folder / name).read_text(encoding="utf-8") for name in ("report.html", "run.json"))


def test_a_url_is_published_without_its_password_or_token(host, tmp_path):
    url = f"http://someone:{SECRET}@{host}/data.parquet?token={SECRET}"
    dfs.rank(url, "y", "pearson", out=tmp_path / "run", storage_options={"headers": {"X-Key": SECRET}})
    text = published(tmp_path / "run")
    assert f"dfs rank http://{host}/data.parquet " in text
    assert SECRET not in text and "someone" not in text


def test_nothing_of_a_cluster_file_is_published(data, two_workers, tmp_path):
    address = two_workers.scheduler.address
    (cluster := tmp_path / "scheduler.json").write_text(json.dumps({"address": address, "token": SECRET}))
    result = dfs.rank(data, "y", "pearson", out=tmp_path / "run", cluster=str(cluster))
    text = published(tmp_path / "run")
    assert result.run["cluster"]["workers"] == 2
    assert SECRET not in text and address not in text
