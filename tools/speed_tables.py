"""Make the docs' tables of speeds and training times."""

from collections.abc import Sequence

from benchmarks.measure import Figure
from tools import markdown
from tools.committed_results import ROOT, read_json, records_in

MACHINE = "Measured on {name} with {threads} threads and {precision}, with torch {torch}."


def speed(*suites: str) -> str:
    """Return the figures of benchmark suites that ran in the processor's own precision."""
    return _benchmark_table("cpu.json", suites)


def speed_in_float32(*suites: str) -> str:
    """Return the figures of benchmark suites that ran in float32."""
    return _benchmark_table("cpu-float32.json", suites)


def strong() -> str:
    """Return the training time and the accuracy of each `strong` network on CIFAR-10."""
    rows = []
    for record in records_in("strong/cifar10"):
        if record.spec.method != "mls":  # the other methods share these networks
            continue
        machine = record.trained_on["precision"], str(record.trained_on["threads"])
        minutes = f"{record.seconds['training'] / 60:.0f}"
        accuracy = next(iter(record.cells.values())).metrics["accuracy"]
        rows.append((*machine, minutes, markdown.figure(accuracy)))
    header = "Precision", "Cores", "Minutes of training", "Test accuracy"
    return markdown.table(header, sorted(rows))


def _benchmark_table(file_name: str, suites: Sequence[str]) -> str:
    measured = read_json(ROOT / "benchmarks/figures" / file_name)
    figures = (Figure(**fields) for suite in suites for fields in measured[suite]["figures"])
    rows = (
        (figure.work, figure.against, figure.median_and_range(), figure.detail)
        for figure in figures
    )
    table = markdown.table(("Work", "Against", "Median (range)", "In absolute terms"), rows)
    machines = dict.fromkeys(MACHINE.format(**measured[suite]["machine"]) for suite in suites)
    return "\n\n".join([table, *machines])
