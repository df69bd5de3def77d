"""Downloads are tested against a local server on the loopback address."""

import hashlib
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from osr_bench.data.published import download
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Download, Samples, Source
from osr_bench.errors import Unavailable

BODY = np.random.RandomState(0).bytes(300_000)
CHECKSUM = f"sha256:{hashlib.sha256(BODY).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    """The first part of the requested path names the fault that this handler shows."""

    def do_GET(self):
        mode = self.path.split("/")[1]
        self.server.asked.append((self.path, self.headers["Range"]))
        first = sum(path == self.path for path, _ in self.server.asked) == 1
        if mode.isdigit() or (mode == "flaky" and first):
            return self.send_error(int(mode) if mode.isdigit() else 503)
        if mode == "slow":
            return time.sleep(0.6)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and mode == "cut" else 0
        body = {"html": b"<html>Busy</html>", "wrong": BODY[::-1], "long": BODY * 2}.get(
            mode, BODY
        )[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", "text/html" if mode == "html" else "application/gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[:140_000] if mode in ("cut", "short") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "PAUSE", 0)
    monkeypatch.setattr(download, "TIMEOUT", 0.3)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OSR_BENCH_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def blob_source(server, *modes):
    urls = tuple(
        f"{server.url}/{mode}/blob.bin".replace("http:", "https:" if mode == "tls" else "http:")
        for mode in modes
    )

    def decode(files):
        return {"all": Samples(np.frombuffer(files["blob.bin"], np.uint8).reshape(-1, 10, 10, 3))}

    return Source(
        "blob",
        "us",
        "MIT",
        (Download("blob.bin", urls, CHECKSUM, len(BODY)),),
        r"blob\.bin",
        decode,
        {"all": 1000},
    )


def stored_bytes(source):
    return DataStore().get(source)["all"].load().x.tobytes()


@pytest.mark.parametrize(
    "fault", ["403", "404", "503", "slow", "tls", "html", "wrong", "short", "long"]
)
def test_each_fault_leads_to_the_next_mirror(server, fault):
    assert stored_bytes(blob_source(server, fault, "good", "unused")) == BODY
    assert server.asked[-1][0] == "/good/blob.bin"


def test_a_passing_fault_is_retried_and_a_lasting_one_is_not(server):
    assert stored_bytes(blob_source(server, "404", "flaky")) == BODY
    assert Counter(path for path, _ in server.asked) == {"/404/blob.bin": 1, "/flaky/blob.bin": 2}


def test_a_transfer_that_is_cut_off_resumes(server):
    assert stored_bytes(blob_source(server, "cut")) == BODY
    assert [bool(asked_range) for _, asked_range in server.asked] == [False, True, True]


def test_total_failure_lists_each_attempt_and_publishes_nothing(server):
    with pytest.raises(Unavailable) as failure:
        stored_bytes(blob_source(server, "403", "html", "wrong", "tls", "short"))
    for words in (
        "HTTP 403",
        "HTML page",
        "wrong checksum",
        "TLS error",
        "cut off",
        "data import",
        CHECKSUM,
    ):
        assert words in str(failure.value)
    assert not [path for path in Path("store").rglob("[!.]*") if path.is_file()]


def test_a_users_mirror_comes_first(server, monkeypatch):
    monkeypatch.setenv("OSR_BENCH_MIRRORS", f"{server.url}/mine/")
    assert stored_bytes(blob_source(server, "good")) == BODY
    assert server.asked == [("/mine/blob/blob.bin", None)]


def test_offline_asks_nobody_and_takes_a_copy_made_by_hand(server, monkeypatch):
    monkeypatch.setenv("OSR_BENCH_OFFLINE", "1")
    with pytest.raises(Unavailable, match="store/downloads/blob"):
        stored_bytes(blob_source(server, "good"))
    Path("store/downloads/blob").mkdir(parents=True)
    Path("store/downloads/blob/blob.bin").write_bytes(BODY)
    assert stored_bytes(blob_source(server, "good")) == BODY
    assert not server.asked


def test_arrays_are_memory_mapped_and_rebuilt_when_cut_short(server):
    blob = blob_source(server, "good")
    assert isinstance(DataStore().get(blob)["all"].load().x.base, np.memmap)
    (stored,) = Path("store/blob").glob("*.npy")
    stored.write_bytes(stored.read_bytes()[:1000])
    assert stored_bytes(blob) == BODY
    assert len(server.asked) == 1
