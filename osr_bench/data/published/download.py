"""Fetch one file from a list of mirrors. Only content with the right checksum gets its name."""

import time
from collections.abc import Sequence
from pathlib import Path

import requests

from osr_bench.core import progress
from osr_bench.core.files import file_digest, writing
from osr_bench.dataset import Download
from osr_bench.errors import Unavailable

TIMEOUT = 30.0  # a server may be silent for this many seconds
TRIES = 3  # each address is tried this often, if its fault may pass
PAUSE = 1.0  # the seconds before the second try, which double with each later try
MAX_BYTES = 4 * 10**9  # the limit for a file whose size is not published


class _Refused(Exception):
    """This address will not deliver the file, however often it is asked."""


def matches(path: Path, download: Download) -> bool:
    """Return whether a file has a download's size and checksum, as far as these are published.

    An archive without a published checksum is checked only as it is unpacked.
    """
    if not path.is_file() or download.size not in (None, path.stat().st_size):
        return False
    if not download.checksum:
        return True
    algorithm, _, expected = download.checksum.partition(":")
    return file_digest(path, algorithm) == expected


def fetch(
    download: Download, urls: Sequence[str], target: Path, max_bytes: int | None = None
) -> None:
    """Download a file to `target`, trying each address in turn.

    A transfer that was cut off, in this process or an earlier one, is continued.
    """
    partial = target.with_name(f".{target.name}.download")
    attempts = []
    for url in urls:
        for attempt in range(TRIES):
            time.sleep(PAUSE * (2**attempt // 2))
            try:
                _transfer(url, partial, download, max_bytes or MAX_BYTES)
            except (_Refused, requests.exceptions.SSLError) as error:
                attempts.append(f"{url}: {_cause(error)}")
                break
            except requests.RequestException as error:
                attempts.append(f"{url}: {_cause(error)}")
            else:
                with writing(target):
                    partial.replace(target)
                return
    tried = "".join(f"\n  {attempt}" for attempt in attempts)
    raise Unavailable(f"Could not download {download.name}. Attempts:{tried}", "download failed")


def _transfer(url: str, partial: Path, download: Download, max_bytes: int) -> None:
    """Download the rest of a file into `partial`, and check the whole file.

    Raises:
        _Refused: The address will never deliver the file.
        requests.RequestException: Another try may succeed.
    """
    offset = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code != 416:  # 416 says that the file ends at the offset
            _check_reply(response)
            if response.status_code != 206:  # the server sends the file from its start
                offset = 0
            _receive(response, partial, download, offset, max_bytes)
    if matches(partial, download):
        return
    received = partial.stat().st_size if partial.exists() else 0
    if download.size and received < download.size:
        raise requests.RequestException(f"cut off after {received} of {download.size} bytes")
    partial.unlink(missing_ok=True)
    if offset:  # the earlier piece may be the bad one
        raise requests.RequestException("wrong checksum after resuming")
    raise _Refused("wrong checksum")


def _check_reply(response: requests.Response) -> None:
    status = response.status_code
    if status >= 500 or status in (408, 429):
        raise requests.RequestException(f"HTTP {status}")
    if status not in (200, 206):
        raise _Refused(f"HTTP {status}")
    if "text/html" in response.headers.get("Content-Type", ""):
        raise _Refused("sent an HTML page instead of the file")


def _receive(
    response: requests.Response, partial: Path, download: Download, received: int, max_bytes: int
) -> None:
    """Write a reply's body to `partial`, after the bytes that were `received` before."""
    length = response.headers.get("Content-Length", "")
    total = download.size or 0
    if not total and length.isdigit():
        total = received + int(length)
    with writing(partial):
        partial.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("ab" if received else "wb")
    with file, progress.track(f"downloading {download.name}", total, received) as advance:
        for chunk in response.iter_content(1 << 16):
            received += len(chunk)
            if received > (download.size or max_bytes):
                file.truncate(0)
                raise _Refused("sent more than the file's size")
            with writing(partial):
                file.write(chunk)
                file.flush()
            advance(len(chunk))
    if not download.checksum and received < total:
        raise requests.RequestException(f"cut off after {received} of {total} bytes")


def _cause(error: Exception) -> str:
    """Return a few words that say why a try failed."""
    for kind, words in (
        (requests.exceptions.SSLError, "TLS error"),
        (requests.Timeout, "timed out"),
        (requests.exceptions.ChunkedEncodingError, "cut off"),
        (requests.ConnectionError, "connection failed or stalled"),
    ):
        if isinstance(error, kind):
            return words
    return str(error)
