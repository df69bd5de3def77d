"""The table of `osr-bench theory`."""

from typing import Any

from osr_bench.report.tables.table import Section, Table, Text


def as_table(report: dict[str, Any]) -> Table:
    sizes, lines = report["sizes"], []
    for name, found in report["estimators"].items():
        ends = (f"{sum(row) / len(row):.3f}" for row in (found["excess"][0], found["excess"][-1]))
        slopes = (
            "{:.2f} ({:.2f} to {:.2f})".format(*found[k]) for k in ("slope", "slope_above_floor")
        )
        floor = "{:.3f} ({:.3f} to {:.3f})".format(*found["floor"])
        lines.append([Text(cell) for cell in (name, *ends, *slopes, floor)])
    return Table(
        f"Excess risk of AOSR, at alpha = {report['alpha']}",
        [
            "weights",
            f"n = {sizes[0]:,}",
            f"n = {sizes[-1]:,}",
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
