"""Downloads are tested against a local server on the loopback address."""

import gzip
import hashlib
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from osr_bench.data.published import download, transfer
from osr_bench.data.published.store import DataStore
from osr_bench.dataset import Download, Samples, Source
from osr_bench.errors import Unavailable

BODY = np.random.RandomState(0).bytes(300_000)
CHECKSUM = f"sha256:{hashlib.sha256(BODY).hexdigest()}"
QUOTA_PAGE = b"<html><head><title>Google Drive - Quota exceeded</title></head></html>"
ARCHIVE = gzip.compress(BODY)
# Each of these faults sends another content than BODY.
CONTENTS = {
    "html": b"<html>Busy</html>",
    "quota": QUOTA_PAGE,
    "wrong": BODY[::-1],
    "long": BODY * 2,
    "gzip": ARCHIVE,
}


class Handler(BaseHTTPRequestHandler):
    """The first part of the requested path names this handler's faults, joined by "+"."""

    def do_GET(self):
        faults = self.path.split("/")[1].split("+")
        self.server.asked.append((self.path, self.headers["Range"]))
        tries = sum(path == self.path for path, _ in self.server.asked)
        if faults[0].isdigit() or ("flaky" in faults and tries == 1):
            self.send_error(int(faults[0]) if faults[0].isdigit() else 503)
        elif "silent" in faults:
            time.sleep(0.6)
        else:
            self.send_body(self.send_head(faults), faults)

    def send_head(self, faults):
        """Send the status and the headers, and return the body that they announce."""
        content = next((CONTENTS[fault] for fault in faults if fault in CONTENTS), BODY)
        start = 0
        if self.headers["Range"] and "restarts" not in faults:
            start = int(self.headers["Range"][6:-1])
        if start >= len(content):
            self.send_error(416)
            return b""
        self.send_response(403 if "forbidden" in faults else 206 if start else 200)
        is_page = content.startswith(b"<html>")
        self.send_header("Content-Type", "text/html" if is_page else "application/gzip")
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        if "unsized" not in faults:
            self.send_header("Content-Length", str(len(content) - start))
        if "gzip" in faults:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        return content[start:]

    def send_body(self, body, faults):
        if "cut" in faults:
            self.wfile.write(body[:20_000])
        elif "stalls" in faults:
            self.wfile.write(body[:70_000])
            time.sleep(0.6)
        elif "slow" in faults:
            for start in range(0, len(body), 3000):
                self.wfile.write(body[start : start + 3000])
                time.sleep(0.003)
        else:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "PAUSE", 0)
    monkeypatch.setattr(transfer, "TIMEOUT", 0.3)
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
    "fault",
    [
        "403",
        "404",
        "503",
        "silent",
        "tls",
        "html",
        "wrong",
        "cut+restarts",
        "long",
        "long+unsized",
        "quota",
    ],
)
def test_each_fault_leads_to_the_next_mirror(server, fault):
    assert stored_bytes(blob_source(server, fault, "good", "unused")) == BODY
    assert server.asked[-1][0] == "/good/blob.bin"


def test_a_passing_fault_is_retried_and_a_lasting_one_is_not(server):
    assert stored_bytes(blob_source(server, "404", "flaky")) == BODY
    assert Counter(path for path, _ in server.asked) == {"/404/blob.bin": 1, "/flaky/blob.bin": 2}


def offsets_asked(server):
    return [int(asked_range[6:-1]) if asked_range else 0 for _, asked_range in server.asked]


def mirrors_asked(server):
    return [path.split("/")[1] for path, _ in server.asked]


def fetched(server, *modes, file=None):
    """Download a file, by default BODY, from mirrors with these faults, and return its content."""
    file = file or Download("blob.bin", (), CHECKSUM, len(BODY))
    download.fetch(file, [f"{server.url}/{mode}/{file.name}" for mode in modes], Path(file.name))
    return Path(file.name).read_bytes()


@pytest.fixture
def impatient(monkeypatch):
    """Scale the measure of speed, so that the server's "slow" mirrors count as slow."""
    monkeypatch.setattr(download, "WINDOW", 0.03)
    monkeypatch.setattr(download, "SLOW", 10**7)
    monkeypatch.setattr(download, "PATIENCE", 0)


@pytest.mark.parametrize("mode", ["cut", "cut+unsized"])
def test_a_transfer_that_is_cut_off_many_times_fetches_each_byte_once(server, mode):
    assert fetched(server, mode, "unused") == BODY
    assert offsets_asked(server) == list(range(0, len(BODY), 20_000))


@pytest.mark.slow
def test_a_stall_loses_no_byte_and_no_try(server):
    assert fetched(server, "stalls") == BODY
    assert offsets_asked(server) == list(range(0, len(BODY), 70_000))


@pytest.mark.parametrize("second", ["good", "restarts"])
def test_a_slow_mirror_is_left_and_its_bytes_are_kept(server, impatient, second):
    assert fetched(server, "slow", second) == BODY
    assert mirrors_asked(server)[:2] == ["slow", second]
    assert 0 < offsets_asked(server)[1] < len(BODY)


@pytest.mark.parametrize(
    "modes",
    [
        ("404", "slow"),
        ("slow", "404", "503"),
        ("slow", "long"),
        ("slow", "cut+restarts"),
        ("slow+a", "slow+b", "slow+c"),
        ("slow+restarts", "slow+restarts+b"),
    ],
)
def test_slow_mirrors_finish_if_none_is_better(server, impatient, modes):
    assert fetched(server, *modes) == BODY
    assert set(mirrors_asked(server)) == set(modes)
    assert offsets_asked(server) == sorted(offsets_asked(server))


def test_a_passing_fault_does_not_leave_the_file_to_a_slow_mirror(server, impatient):
    assert fetched(server, "flaky", "slow") == BODY
    assert mirrors_asked(server)[:3] == ["flaky", "slow", "flaky"]


@pytest.mark.slow
def test_a_slow_mirror_is_kept_without_a_checksum_or_near_the_end(server, impatient, monkeypatch):
    assert fetched(server, "slow", "good", file=Download("blob.zip", (), "")) == BODY
    monkeypatch.setattr(download, "PATIENCE", 60)
    assert fetched(server, "slow", "good") == BODY
    assert mirrors_asked(server) == ["slow", "slow"]


@pytest.mark.parametrize("modes", [("slow+wrong", "good"), ("slow", "wrong"), ("cut+wrong", "cut")])
def test_wrong_bytes_from_one_mirror_do_not_spoil_another(server, impatient, modes):
    assert fetched(server, *modes) == BODY


def test_a_later_command_continues_a_failed_download(server):
    with pytest.raises(Unavailable, match="continues after the 20 kB"):
        fetched(server, "cut+restarts")
    assert fetched(server, "good") == BODY
    assert offsets_asked(server)[-1] == 20_000


@pytest.mark.parametrize("stored", [BODY, BODY + b"more", b"wrong"], ids=len)
def test_any_partial_file_ends_as_the_right_file(server, stored):
    Path(".blob.bin.download").write_bytes(stored)
    assert fetched(server, "good") == BODY


@pytest.mark.parametrize("mode", ["quota", "quota+forbidden"])
def test_google_drives_quota_is_named(server, mode):
    with pytest.raises(Unavailable, match=r"Google Drive's download quota.*24 hours") as failure:
        stored_bytes(blob_source(server, mode))
    assert "quota" in failure.value.reason
    assert len(server.asked) == 1


@pytest.mark.parametrize("mode", ["gzip", "gzip+cut"])
@pytest.mark.parametrize("name", ["blob.gz", "blob.tgz"])
def test_a_gzip_file_is_stored_as_it_was_sent(server, mode, name):
    file = Download(name, (), f"md5:{hashlib.md5(ARCHIVE).hexdigest()}")
    assert fetched(server, mode, file=file) == ARCHIVE


def test_another_file_that_the_server_compressed_is_decoded(server):
    assert fetched(server, "gzip") == BODY


def test_total_failure_lists_each_attempt_and_publishes_nothing(server):
    with pytest.raises(Unavailable) as failure:
        stored_bytes(blob_source(server, "403", "html", "wrong", "tls", "cut+restarts"))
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
