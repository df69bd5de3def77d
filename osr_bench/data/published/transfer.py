"""Ask one address for the rest of a file, and write the reply into the partial file."""

import re
from collections.abc import Generator
from pathlib import Path

import requests
import urllib3

from osr_bench.core import progress
from osr_bench.core.files import writing
from osr_bench.dataset import Download

TIMEOUT = 30.0  # a server may be silent for this many seconds
CHUNK = 1 << 16
_DRIVE_QUOTA = re.compile(rb"Google Drive - Quota exceeded|Too many users have viewed or download")


class Failed(Exception):
    """A transfer failed, and another try may succeed."""


class TimedOut(Failed):
    """The server was silent for too long."""


class Refused(Exception):
    """This address will not deliver the file, however often it is asked."""


class OverQuota(Refused):
    """Google Drive withholds a file that many people have downloaded."""


def stored_size(partial: Path) -> int:
    return partial.stat().st_size if partial.exists() else 0


def transfer(
    url: str, partial: Path, download: Download, max_bytes: int
) -> Generator[tuple[int, int | None]]:
    """Download the rest of a file into `partial`. The checksum is left to the caller.

    Yields:
        For each piece that arrives, the number of bytes by which `partial` grew, and the number
        that it still lacks, if that is known.

    Raises:
        Refused: The address will never deliver the file.
        Failed: Another try may succeed.
    """
    headers = {"Accept-Encoding": "identity"}
    if offset := stored_size(partial):
        headers["Range"] = f"bytes={offset}-"
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
            if response.status_code == 416 and offset >= (download.size or 1):
                return  # The file ends at the offset.
            _check_reply(response)
            yield from _receive(response, partial, download, max_bytes)
    except requests.exceptions.SSLError:
        raise Refused("TLS error") from None
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise TimedOut("timed out") from None
    except requests.ConnectionError:
        raise Failed("connection failed") from None
    except urllib3.exceptions.HTTPError:
        raise Failed(f"cut off after {stored_size(partial)} bytes") from None
    except requests.RequestException as error:
        raise Failed(str(error)) from None


def _check_reply(response: requests.Response) -> None:
    """Raise an error that names the cause if a reply does not carry the file."""
    status = response.status_code
    is_page = "text/html" in response.headers.get("Content-Type", "")
    if is_page and _DRIVE_QUOTA.search(response.raw.read(CHUNK, decode_content=True)):
        raise OverQuota(
            "Google Drive's download quota for this file is used up. Try again in 24 hours, or "
            "open the address in a browser that is signed in to Google."
        )
    if status >= 500 or status in (408, 429):
        raise Failed(f"HTTP {status}")
    if status not in (200, 206):
        raise Refused(f"HTTP {status}")
    if is_page:
        raise Refused("sent an HTML page instead of the file")


def _receive(
    response: requests.Response, partial: Path, download: Download, max_bytes: int
) -> Generator[tuple[int, int | None]]:
    """Write a reply's body to its place in `partial`, and yield what `transfer` yields.

    A server that cannot resume sends the file from its start. Its bytes overwrite the stored
    bytes in place, so the file does not shrink if that server fails too.
    """
    # Some servers label a gzip file as gzip-encoded, although its checksum is that of the archive.
    is_encoded = response.headers.get("Content-Encoding", "identity") != "identity"
    decode = is_encoded and not download.name.endswith((".gz", ".tgz"))
    stored = stored_size(partial)
    position, announced = _extent(response)
    if position > stored:
        raise Refused("sent the wrong part of the file")
    total = download.size if decode else announced or download.size
    if download.size and total != download.size:
        raise Refused(f"has a file of {total} bytes, and not of {download.size}")
    with writing(partial):
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        file = partial.open("r+b")
    with file, progress.track(f"downloading {download.name}", total or 0, position) as advance:
        file.seek(position)
        # Unlike `read`, `read1` returns whatever has arrived, so a stall loses no bytes.
        while chunk := response.raw.read1(CHUNK, decode_content=decode):
            position += len(chunk)
            if position > (download.size or max_bytes):
                file.truncate(0)
                raise Refused("sent more than the file's size")
            with writing(partial):
                file.write(chunk)
                file.flush()
            advance(len(chunk))
            growth = max(position - stored, 0)
            stored += growth
            yield growth, total - stored if total else None
        if total and position < total:
            raise Failed(f"cut off after {position} bytes")
        file.truncate()


def _extent(response: requests.Response) -> tuple[int, int | None]:
    """Return the place in the file at which a reply starts, and the file's size if it is given."""
    if response.status_code == 200:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    match = re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", response.headers.get("Content-Range", ""))
    if not match:
        raise Refused("did not say which part of the file it sent")
    return int(match[1]), int(match[2]) if match[2] else None
