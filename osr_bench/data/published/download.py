"""Fetch one file from a list of mirrors. Only content with the right checksum gets its name."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from osr_bench.core import progress
from osr_bench.core.files import file_digest, writing
from osr_bench.data.published import transfer
from osr_bench.dataset import Download
from osr_bench.errors import Unavailable

TRIES = 3  # a mirror is given up after this many tries in a row that bring no new byte
PAUSE = 1.0  # the seconds before the second such try, which double with each later try
MAX_BYTES = 4 * 10**9  # the limit for a file whose size is not published
WINDOW = 10.0  # a mirror's speed is measured over this many seconds
SLOW = 10**6  # a mirror is slow below this many bytes per second,
PATIENCE = 60.0  # unless it will finish within this many seconds


@dataclass
class _Mirror:
    """An address, and what the tries so far have shown about it.

    Attributes:
        speed: The bytes per second at which the mirror was left. A mirror counts as infinitely
            fast until then, so that each mirror gets its turn before a slow one is taken again.
        failures: The number of tries in a row that brought no new byte.
        had_wrong_checksum: Whether the mirror has once completed a file with a wrong checksum.
        fault: The reason why the last try failed.
    """

    url: str
    speed: float = math.inf
    failures: int = 0
    had_wrong_checksum: bool = False
    fault: Exception | None = None

    @property
    def is_usable(self) -> bool:
        return self.failures < TRIES and not isinstance(self.fault, transfer.Refused)


class _Speedometer:
    """A measure of how fast the partial file grows."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.growth = 0

    def measure(self, growth: int) -> float | None:
        """Count new bytes. At the end of each window, return that window's bytes per second."""
        self.growth += growth
        seconds = time.monotonic() - self.started
        if seconds < WINDOW:
            return None
        speed = self.growth / seconds
        self.started, self.growth = time.monotonic(), 0
        return speed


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
    """Download a file to `target`, trying the addresses in their order.

    A slow mirror is left for the next one. If all are slow, the fastest finishes the file. Each
    transfer continues from the bytes that are stored, even if an earlier process fetched them.
    """
    partial = target.with_name(f".{target.name}.download")
    mirrors = [_Mirror(url) for url in urls]
    while usable := [mirror for mirror in mirrors if mirror.is_usable]:
        best = min(usable, key=lambda mirror: (-mirror.speed, mirror.failures))
        # Only a checksum shows that pieces from several mirrors belong together.
        rivals = [mirror for mirror in usable if mirror is not best and download.checksum]
        rival_speed = max((mirror.speed for mirror in rivals), default=0)
        if _fetch_from(best, rival_speed, download, partial, max_bytes or MAX_BYTES):
            with writing(target):
                partial.replace(target)
            return
    message = f"Could not download {download.name}. Attempts:"
    message += "".join(f"\n  {mirror.url}: {mirror.fault}" for mirror in mirrors)
    if stored := transfer.stored_size(partial):
        message += f"\nThe next try continues after the {progress.size(stored)} that have arrived."
    if any(isinstance(mirror.fault, transfer.OverQuota) for mirror in mirrors):
        raise Unavailable(message, "over Google Drive's quota")
    raise Unavailable(message, "download failed")


def _fetch_from(
    mirror: _Mirror, rival_speed: float, download: Download, partial: Path, max_bytes: int
) -> bool:
    """Stay with a mirror while it makes good progress, and return whether the file is complete.

    `rival_speed` is the speed of the best other mirror.
    """
    time.sleep(PAUSE * (2**mirror.failures // 2))
    speedometer = _Speedometer()
    while True:
        offset = transfer.stored_size(partial)
        try:
            with closing(transfer.transfer(mirror.url, partial, download, max_bytes)) as pieces:
                for growth, missing in pieces:
                    speed = speedometer.measure(growth)
                    if speed is not None and _should_leave(speed, missing, rival_speed):
                        mirror.speed, mirror.failures = speed, 0
                        rate = f"{progress.size(speed)}/s"
                        progress.say(f"{mirror.url} is slow ({rate}). Trying another mirror.")
                        return False
        except transfer.Refused as error:
            mirror.fault = error
            return False
        except transfer.Failed as error:
            mirror.fault = error
            if transfer.stored_size(partial) > offset:
                mirror.failures = 0
                continue
            mirror.failures += 1
            if isinstance(error, transfer.TimedOut):
                mirror.speed = 0  # Another silent try would take long, so it comes last.
            return False
        if matches(partial, download):
            return True
        partial.unlink(missing_ok=True)
        # After resuming, the bad bytes may be the earlier ones, so the mirror gets a second chance.
        if not offset or mirror.had_wrong_checksum:
            mirror.fault = transfer.Refused("wrong checksum")
            return False
        mirror.had_wrong_checksum = True


def _should_leave(speed: float, missing: int | None, rival_speed: float) -> bool:
    """Return whether a mirror is slow, far from done, and not half as fast as its rival."""
    ends_soon = missing is not None and missing <= speed * PATIENCE
    return speed < SLOW and not ends_soon and 2 * speed < rival_speed
