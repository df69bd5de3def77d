"""Fetch one file from a list of mirrors. Only content with the right checksum gets its name."""

import time
from collections.abc import Sequence
from pathlib import Path

import requests

from osr_bench.core import progress
from osr_bench.core.files import file_digest, writing
from osr_bench.dataset import Download
from osr_bench.errors import Unavailable

TIMEOUT = 30.0  # seconds of silence
TRIES = 3  # of one address, for faults that may pass
PAUSE = 1.0  # before the second try; then doubled
MAX_BYTES = 4 * 10**9  # of a file whose size is not published


class _Refused(Exception):
    """This address will not deliver the file, however often it is asked."""


def matches(path: Path, download: Download) -> bool:
    """An archive without a published checksum is checked only as it is unpacked."""
    algorithm, _, expected = download.checksum.partition(":")
    return (
        path.is_file()
        and download.size in (None, path.stat().st_size)
        and (not download.checksum or file_digest(path, algorithm) == expected)
    )


def fetch(download: Download, urls: Sequence[str], target: Path, most: int | None = None) -> None:
    """Try each address in turn. A transfer that was cut off, now or earlier, is continued."""
    partial = target.with_name(f".{target.name}.download")
    attempts = []
    for url in urls:
        for attempt in range(TRIES):
            time.sleep(PAUSE * (2**attempt // 2))
            try:
                _transfer(url, partial, download, most or MAX_BYTES)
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


def _transfer(url: str, partial: Path, download: Download, most: int) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code != 416:  # 416: nothing lies beyond what we have
            _check_reply(response)
            have = have if response.status_code == 206 else 0
            _receive(response, partial, download, have, most)
    if matches(partial, download):
        return
    received = partial.stat().st_size if partial.exists() else 0
    if download.size and received < download.size:
        raise requests.RequestException(f"cut off after {received} of {download.size} bytes")
    partial.unlink(missing_ok=True)
    if have:  # the earlier piece may be the bad one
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
    response: requests.Response, partial: Path, download: Download, have: int, most: int
) -> None:
    length = response.headers.get("Content-Length", "")
    total = download.size or (have + int(length) if length.isdigit() else 0)
    with writing(partial):
        partial.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("ab" if have else "wb")
    with file, progress.track(f"downloading {download.name}", total, have) as advance:
        for chunk in response.iter_content(1 << 16):
            have += len(chunk)
            if have > (download.size or most):
                file.truncate(0)
                raise _Refused("sent more than the file's size")
            with writing(partial):
                file.write(chunk)
                file.flush()
            advance(len(chunk))
    if not download.checksum and have < total:
        raise requests.RequestException(f"cut off after {have} of {total} bytes")


def _cause(error: Exception) -> str:
    for kind, words in (
        (requests.exceptions.SSLError, "TLS error"),
        (requests.Timeout, "timed out"),
        (requests.exceptions.ChunkedEncodingError, "cut off"),
        (requests.ConnectionError, "connection failed or stalled"),
    ):
        if isinstance(error, kind):
            return words
    return str(error)
