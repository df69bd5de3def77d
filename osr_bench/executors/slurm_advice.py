"""Turn Slurm's reasons for holding or refusing a job into advice on the `[slurm]` settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from osr_bench.errors import OsrBenchError
from osr_bench.executors.slurm_queue import QueuedJob, partition_limits

_OTHER_PARTITION = "choose another slurm.partition"
_OTHER_ACCOUNT = "choose another slurm.qos or slurm.account"
_ANY_RESOURCE = (
    "slurm.cpus, slurm.memory, slurm.gpus, slurm.gres, slurm.constraint and slurm.options"
)

# These are the settings that a limit of a QOS or an account bears on, by a word in its name.
_SETTING_OF_LIMIT = {
    "Wall|Minutes|Mins": "slurm.time",
    "Cpu": "slurm.cpus",
    "Mem": "slurm.memory",
    "GRES": "slurm.gpus (or slurm.gres)",
}
# No waiting lifts these reasons.
_LASTING_REASONS = {
    "MaxMemPerLimit": f"Lower slurm.memory, or {_OTHER_PARTITION}.",
    "BadConstraints": f"No node fits the job. Check {_ANY_RESOURCE}.",
    "NotAllowed|permitted.to.use.this.partition": (
        f"The partition does not admit you. Change slurm.partition, or {_OTHER_ACCOUNT}."
    ),
    "DependencyNeverSatisfied": "The job that they wait for is gone. Repeat the command.",
}
# These reasons may pass, but need more than a free node.
_PASSING_REASONS = {
    "JobHeldAdmin": "An administrator must release the jobs.",
    "JobHeldUser|JobHoldMaxRequeue|requeued.*held": "Release the jobs with `scontrol release`.",
    "PartitionDown|PartitionInactive": f"Wait for the partition to open, or {_OTHER_PARTITION}.",
    "PartitionNodeLimit": f"If this reason stays, {_OTHER_PARTITION}.",
    "Reserved.for.maintenance": "A shorter slurm.time may fit before the maintenance.",
    "InvalidAccount|InvalidQOS": f"If this reason stays, {_OTHER_ACCOUNT}.",
}
# sbatch refuses a job with these words. The first match counts.
_REFUSALS = {
    "Memory specification": f"Lower slurm.memory, or {_OTHER_PARTITION}.",
    "CPU count|More processors": f"Lower slurm.cpus, or {_OTHER_PARTITION}.",
    "time limit is invalid": f"Lower slurm.time, or {_OTHER_PARTITION}.",
    "generic resource": "Check slurm.gpus and slurm.gres against `sinfo -o '%P %G'`.",
    "feature specification": "Check slurm.constraint against `sinfo -o '%P %f'`.",
    "[Ii]nvalid partition|No partition": "Set slurm.partition to a name that `sinfo` lists.",
    "Invalid account|Invalid qos": "Check slurm.account, slurm.qos and slurm.partition.",
    "Submit": "Too many jobs are queued. Submit fewer runs at a time.",
    "configuration is not available": f"No node fits the job. Check {_ANY_RESOURCE}.",
}


@dataclass(frozen=True)
class Wait:
    """Slurm's reason why a job waits, what the user can do, and whether it can never start."""

    reason: str
    advice: str = ""
    is_endless: bool = False

    def __str__(self) -> str:
        """Return the reason, and any advice on a second line."""
        verdict = "The jobs can never start. " if self.is_endless else ""
        reason = "no reason given yet" if self.reason == "None" else self.reason
        return f"Slurm: {reason}\n{verdict}{self.advice}".strip()


def explain_waits(jobs: Mapping[str, QueuedJob]) -> dict[str, Wait]:
    """Return why each of one command's pending jobs waits, by the job's id.

    A job that waits for a shared network's job takes over that job's advice.
    """
    pending = {job_id: job for job_id, job in jobs.items() if job.state == "PENDING"}
    wait_of = {job: _explain(job) for job in dict.fromkeys(pending.values())}
    causes = [wait for wait in wait_of.values() if wait.reason not in ("Dependency", "None")]
    cause = max(causes, key=lambda wait: (wait.is_endless, bool(wait.advice)), default=None)
    for job in wait_of:
        if job.reason == "Dependency" and cause:
            wait_of[job] = replace(cause, reason=f"Dependency, behind {cause.reason}")
    return {job_id: wait_of[job] for job_id, job in pending.items()}


def advice_on_refusal(message: str) -> str:
    """Return what to change after sbatch has refused a job with this message, or ""."""
    if limit := re.search(r"\b(QOS|Assoc)(Max|Min|Grp)(?!Submit)\w+", message):
        return _limit_advice(limit[0])
    return _look_up(_REFUSALS, message)


def _explain(job: QueuedJob) -> Wait:
    if job.reason in ("PartitionConfig", "PartitionTimeLimit"):
        return _explain_partition(job)
    if advice := _look_up(_LASTING_REASONS, job.reason):
        return Wait(job.reason, advice, _has_one_partition(job))
    if re.match(r"(QOS|Assoc)(Min|Max\w+Per(Job|Node))", job.reason):
        return Wait(job.reason, _limit_advice(job.reason), _has_one_partition(job))
    if re.match(r"(QOS|Assoc)Grp|\w*Max\w+Per(User|Account)", job.reason):
        advice = f"If this reason stays while no job runs, {_change_for(job.reason, 'lower')}."
        return Wait(job.reason, f"The jobs share a limit with other jobs. {advice}")
    return Wait(job.reason, _look_up(_PASSING_REASONS, job.reason))


def _explain_partition(job: QueuedJob) -> Wait:
    """Explain a wait for a partition's configuration, by comparing the job with the partition."""
    advice = f"Check slurm.time, {_ANY_RESOURCE}, or {_OTHER_PARTITION}."
    try:
        limits = partition_limits(job.partition)
    except OsrBenchError:  # Some clusters keep sinfo from their users.
        return Wait(job.reason, advice, _has_one_partition(job))
    if not limits.cpus:  # Some clusters add nodes on demand.
        advice = f"The partition {job.partition} has no nodes. If that lasts, {_OTHER_PARTITION}."
        return Wait(job.reason, advice)
    changes = []
    if job.cpus > limits.cpus:
        changes.append(f"slurm.cpus from {job.cpus} to at most {limits.cpus}")
    if job.minutes > limits.minutes:
        changes.append(f"slurm.time from {job.minutes} to at most {limits.minutes} minutes")
    if changes:
        advice = f"For the partition {job.partition}, lower {' and '.join(changes)}."
        return Wait(job.reason, advice, is_endless=True)
    nodes = f"Nodes in {job.partition} have up to {limits.cpus} CPUs and {limits.megabytes} MB"
    advice = f"{nodes}, and `scontrol show partition` lists further limits. {advice}"
    return Wait(job.reason, advice, _has_one_partition(job))


def _has_one_partition(job: QueuedJob) -> bool:
    """Return whether a job's reason is the whole story. Of several partitions, it describes one."""
    return "," not in job.partition


def _limit_advice(reason: str) -> str:
    """Return what to change about a job that breaks a limit of its QOS or its account."""
    verb = "raise" if reason.startswith("QOSMin") else "lower"
    return f"A job breaks a limit of its QOS or account, so {_change_for(reason, verb)}."


def _change_for(reason: str, verb: str) -> str:
    """Return a clause that tells the user to lower or raise the setting that a limit bears on."""
    if setting := _look_up(_SETTING_OF_LIMIT, reason):
        return f"{verb} {setting}, or {_OTHER_ACCOUNT}"
    return _OTHER_ACCOUNT


def _look_up(table: Mapping[str, str], text: str) -> str:
    """Return the value of the first pattern in `table` that occurs in `text`, or ""."""
    return next((value for pattern, value in table.items() if re.search(pattern, text)), "")
