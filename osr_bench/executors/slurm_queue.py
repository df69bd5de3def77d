"""Ask Slurm about its queue and its partitions. Neither needs an accounting database."""

import math
import re
import subprocess
from dataclasses import dataclass

from osr_bench.errors import OsrBenchError


@dataclass(frozen=True)
class QueuedJob:
    """An unfinished Slurm job.

    Attributes:
        state: Slurm's word for the state, such as "PENDING".
        partition: The partitions that the job may run in, separated by commas.
        cpus: The number of CPUs that the job asks for.
        minutes: The job's time limit.
        reason: Slurm's reason why the job waits. It is "None" until Slurm has looked at the job.
    """

    state: str
    partition: str
    cpus: int
    minutes: float
    reason: str


@dataclass(frozen=True)
class PartitionLimits:
    """The most CPUs and memory that any node of a partition has, and the longest time limit."""

    cpus: int
    megabytes: int
    minutes: float


def slurm_queue() -> dict[str, QueuedJob]:
    """Return the user's unfinished Slurm jobs, by their ids."""
    queue = {}
    # Without --all, hidden partitions are not listed, and their jobs would count as dead.
    for line in _listing("squeue", "--me", "--all", "--array", "--format=%i|%T|%P|%c|%l|%r"):
        job_id, state, partition, cpus, time_limit, reason = line.split("|", 5)
        queue[job_id] = QueuedJob(state, partition, _count(cpus), _minutes(time_limit), reason)
    return queue


def partition_limits(partition: str) -> PartitionLimits:
    """Return the limits of a partition, or the highest limits of several that commas separate."""
    lines = _listing("sinfo", "--exact", f"--partition={partition}", "--format=%c|%m|%l")
    node_kinds = [line.split("|") for line in lines]
    return PartitionLimits(
        cpus=max((_count(cpus) for cpus, _, _ in node_kinds), default=0),
        megabytes=max((_count(memory) for _, memory, _ in node_kinds), default=0),
        minutes=max((_minutes(time_limit) for _, _, time_limit in node_kinds), default=math.inf),
    )


def _listing(program: str, *options: str) -> list[str]:
    """Return the rows that squeue or sinfo prints."""
    command = [program, "--noheader", *options]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise OsrBenchError(f"Cannot ask Slurm: {error}") from error
    return [line for line in listing.stdout.splitlines() if "|" in line]


def _count(text: str) -> int:
    """Return a number that Slurm printed, or 0 if it printed a word such as "N/A"."""
    return int(text) if text.isdecimal() else 0


def _minutes(text: str) -> float:
    """Return the minutes of a time such as "1-12:00:00". A word such as "infinite" is no limit."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", text)):
        return math.inf
    days, hours, minutes = (int(number or 0) for number in match.groups())
    return (days * 24 + hours) * 60 + minutes
