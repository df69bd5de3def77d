"""Make the docs' lists of methods and metrics, and show the stored outputs of commands."""

import inspect

from osr_bench.api.reports import run_groups_in
from osr_bench.core import registry
from osr_bench.evaluation.definitions import METRICS
from osr_bench.method import NetworkMethod
from osr_bench.report import site
from osr_bench.report.tables import formats
from osr_bench.report.tables import theory as theory_table
from tools import markdown
from tools.committed_results import RESULTS, ROOT, read_json

AUDIT_CHECKS = "border", "brightness", "smoothness"


def methods() -> str:
    """Return each built-in method's kind and the first line of its docstring."""
    rows = []
    for name in registry.methods.names():
        cls = registry.methods.load(name).cls
        if cls.__module__.startswith("osr_bench_methods"):
            summary = (inspect.getdoc(cls) or "").partition("\n")[0]
            rows.append((f"`{name}`", _kind(cls), summary))
    return markdown.table(("Method", "Kind", "Paper and idea"), rows)


def metrics() -> str:
    """Return each metric's name and meaning."""
    rows = ((f"`{name}`", metric.meaning) for name, metric in METRICS.items())
    return markdown.table(("`--metric`", "Meaning"), rows)


def leaderboard() -> str:
    """Return the ranking of all the reference results."""
    return site.markdown(run_groups_in(RESULTS / "reference", (), ()))


def theory() -> str:
    """Return the table that `osr-bench theory` printed."""
    return formats.markdown(theory_table.as_table(read_json(ROOT / "docs/theory/theory.json")))


def audit(*datasets: str) -> str:
    """Return the AUROCs that `osr-bench audit` measured, in bold where the audit warned."""
    rows: dict[tuple[str, str], list[str]] = {}
    for dataset in datasets:
        findings = read_json(RESULTS / "audit" / f"{dataset}.json")
        for check in AUDIT_CHECKS:
            for finding in (finding for finding in findings if finding["check"] == check):
                auroc = markdown.figure(finding["value"])
                if finding["warning"]:
                    auroc = f"**{auroc}**"
                rows.setdefault((dataset, finding["set"]), []).append(auroc)
    header = "Known", "Unknown", *AUDIT_CHECKS
    return markdown.table(header, ([*sets, *aurocs] for sets, aurocs in rows.items()))


def _kind(cls: type) -> str:
    if not issubclass(cls, NetworkMethod):
        return "post-hoc"
    return "tunes the backbone" if cls.starts_from_backbone else "own network"
