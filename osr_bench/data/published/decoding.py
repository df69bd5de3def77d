"""Pick a source's members out of folders and archives, decode them and check the result."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from osr_bench.core import progress
from osr_bench.data.archives import Member
from osr_bench.dataset import Samples, Source
from osr_bench.errors import UsageError


def collect(source: Source, members: Iterable[Member]) -> dict[str, dict[str, bytes]]:
    """Read the members that a source wants, grouped by the folder of each copy of the source."""
    wanted = re.compile(f"(?:^|/)({source.members})$", re.IGNORECASE)
    copies: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path, read in members:
        if match := wanted.search(path):
            copies[path[: match.start()]][match[1]] = read()
    return copies


def decode(source: Source, files: Mapping[str, bytes], *, authentic: bool) -> dict[str, Samples]:
    """Decode a source's files into parts, and check the parts' counts and digests.

    `authentic` says that the files have their publisher's checksum, which outranks our digests.
    """
    try:
        with progress.track(f"decoding {source.name}"):
            parts = source.decode(files)
    except UsageError:
        raise
    except KeyError as error:
        raise UsageError(f"the file {error} is missing") from None
    except Exception as error:
        raise UsageError(f"it cannot be decoded ({type(error).__name__}: {error})") from error
    for name, count in source.counts.items():
        if (actual := len(parts[name].x)) != count:
            raise UsageError(f"its {name} part has {actual:,} samples instead of {count:,}")
    if authentic:
        return parts
    if any(parts[name].digest() != digest for name, digest in source.digests.items()):
        if source.exact:
            raise UsageError(f"it is laid out like {source.name} but holds other data")
        progress.warn(
            f"This copy of {source.name} differs from the one behind the reference results. "
            "Tables keep results on different copies apart."
        )
    return parts
