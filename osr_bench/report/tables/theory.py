"""Make the table of `osr-bench theory`."""

from typing import Any

from osr_bench.report.tables.table import Section, Table, Text


def as_table(report: dict[str, Any]) -> Table:
    """Return the table of a study, from the content of its `theory.json`."""
    smallest, largest = report["sizes"][0], report["sizes"][-1]
    lines = [_line(name, figures) for name, figures in report["estimators"].items()]
    return Table(
        f"Excess risk of AOSR, at alpha = {report['alpha']}",
        [
            "weights",
            f"n = {smallest:,}",
            f"n = {largest:,}",
            "slope",
            "slope above the floor",
            "floor",
        ],
        [Section("", lines)],
        [
            f"The bound has the slope -0.5. The best risk is {report['best_risk']:.3f}. "
            "In brackets, 95% intervals."
        ],
    )


def _line(estimator: str, figures: dict[str, Any]) -> list[Text]:
    at_smallest, at_largest = figures["excess"][0], figures["excess"][-1]  # a risk for each seed
    cells = (
        estimator,
        f"{sum(at_smallest) / len(at_smallest):.3f}",
        f"{sum(at_largest) / len(at_largest):.3f}",
        "{:.2f} ({:.2f} to {:.2f})".format(*figures["slope"]),
        "{:.2f} ({:.2f} to {:.2f})".format(*figures["slope_above_floor"]),
        "{:.3f} ({:.3f} to {:.3f})".format(*figures["floor"]),
    )
    return [Text(cell) for cell in cells]
