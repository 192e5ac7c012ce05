"""Run folders in moto's S3 server, and input from a web server, both on loopback."""

import json
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import dfs as library
from dfs.results import RunFolder
from dfs.summaries.moments import PairMoments
from tests.cli.helpers import QUICK, as_json, contents, dfs, refusal
from tests.runs.test_folder import interrupt
from tests.sources.test_s3 import SECRET, options  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def store(options, lake, monkeypatch):  # noqa: F811
    """The file system, a bucket that holds the lake, and the command line's way to reach them."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    files = pytest.importorskip("s3fs").S3FileSystem(**options, use_listings_cache=False)
    files.mkdir(bucket := f"s3://test-{uuid.uuid4().hex}")
    files.put(str(lake), f"{bucket}/lake", recursive=True)
    texts = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in options.items()}
    return files, bucket, [f"--storage-option={key}={text}" for key, text in texts.items()]


def test_a_run_in_a_bucket_resumes_is_done_and_is_guarded(store, monkeypatch):
    files, bucket, access = store
    out = f"{bucket}/runs/[1]"
    command = ("select", f"{bucket}/lake", *QUICK, "--k", 2, "--previous", f"{bucket}/runs", *access)
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write", interrupt)
        dfs(*command, "--out", out, exits=130)
    with monkeypatch.context() as patch:
        patch.setattr(PairMoments, "summarise", interrupt)
        assert as_json(*command, "--out", out)["selected"] == ["x0", "x1"]
    written = {path.rpartition("[1]/")[2]: files.cat_file(path) for path in files.find(out)}
    assert set(written) == {"ranking.parquet", "redundancy.parquet", "report.html", "run.json"}
    assert not any(SECRET.encode() in content for content in written.values())

    assert "already holds this run" in dfs(*command, "--out", out).stderr
    assert "--overwrite" in refusal(*command, "--out", out, "--exclude", "x0")
    assert "among the input" in refusal(*command, "--out", f"{bucket}/lake/run")
    changes = as_json(*command, "--out", f"{bucket}/runs/[2]", "--exclude", "x0")["changes"]
    assert changes == {"previous": out, "entered": ["x2"], "left": ["x0"]}
    assert "600 rows" in dfs("apply", out, f"{bucket}/lake", f"{bucket}/kept", *access).stdout


def test_a_misspelt_bucket_is_not_created(store):
    files, bucket, access = store
    assert f"{bucket}x" in refusal("rank", "lake", *QUICK, "--out", f"{bucket}x/run", *access)
    assert not files.exists(f"{bucket}x")


def test_credentials_in_a_url_are_not_recorded(lake):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Ranges, directory=lake.absolute()))
    threading.Thread(target=server.serve_forever).start()
    try:
        url = f"http://reader:{SECRET}@127.0.0.1:{server.server_port}/part-0.parquet?signature={SECRET}"
        result = dfs("select", url, *QUICK, "--k", 2, "--model", "linear", "--holdout", url, "--out", "run")
    finally:
        server.shutdown()
        server.server_close()
    assert library.load("run").features == ["x0", "x1"]
    assert SECRET not in result.output + str(contents(Path("run")))


class _Ranges(SimpleHTTPRequestHandler):
    def do_GET(self):
        content = Path(self.translate_path(self.path)).read_bytes()
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        part = content[int(first) : int(last or len(content)) + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass
