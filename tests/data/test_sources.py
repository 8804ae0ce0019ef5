import csv
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lm_eval_reasoning.data import dynamicqa, entailmentbank, sources
from lm_eval_reasoning.data.sources import Source, fetch
from lm_eval_reasoning.errors import UserError

BODY = b"rows\n" * 5000
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv(sources.DATA_VARIABLE, raising=False)
    monkeypatch.setattr(sources, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.asked.append(self.path)
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write({"/cut": BODY[:99], "/changed": BODY.upper()}.get(self.path, BODY))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.asked = []
        httpd.source = lambda path, sha256=SHA256: Source(
            "owner/repo/rows.txt", f"http://127.0.0.1:{httpd.server_port}{path}", sha256
        )
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_a_file_is_downloaded_once_and_again_if_damaged(server, cache):
    path = fetch(server.source("/good"))
    assert (fetch(server.source("/good")).read_bytes(), len(server.asked)) == (BODY, 1)
    path.write_bytes(b"damaged")
    assert (fetch(server.source("/good")).read_bytes(), len(server.asked)) == (BODY, 2)


@pytest.mark.parametrize(
    ("path", "sha256", "reason"),
    [
        ("/cut", SHA256, "cut off"),
        ("/cut", None, "cut off"),
        ("/changed", SHA256, "pinned checksum"),
        ("/gone", SHA256, "answered 404"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, cache, path, sha256, reason):
    source = server.source(path, sha256)
    with pytest.raises(UserError) as failure:
        fetch(source)
    for part in (reason, source.path, source.url, sources.DATA_VARIABLE, "data_file", "sample"):
        assert part in str(failure.value)
    assert not [file for file in cache.rglob("*") if file.is_file()]


def test_the_data_folder_comes_first_and_is_checked(server, cache, tmp_path, monkeypatch):
    monkeypatch.setenv(sources.DATA_VARIABLE, str(tmp_path / "data"))
    with pytest.raises(UserError, match="no folder"):
        fetch(server.source("/good"))
    own = tmp_path / "data/owner/repo/rows.txt"
    own.parent.mkdir(parents=True)
    own.write_bytes(BODY)
    assert (fetch(server.source("/good")), server.asked) == (own, [])
    own.write_bytes(b"edited")
    with pytest.raises(UserError, match="not the pinned file"):
        fetch(server.source("/good"))


def test_pins_match_the_manifest(shared):
    with (shared / "data/MANIFEST.tsv").open() as file:
        listed = {(r["path"], r["url"], r["sha256"]) for r in csv.DictReader(file, delimiter="\t")}
    for pins in (entailmentbank.QA_SOURCES, entailmentbank.PROOF_SOURCES, dynamicqa.SOURCES):
        assert {(source.path, source.url, source.sha256) for source in pins.values()} <= listed
