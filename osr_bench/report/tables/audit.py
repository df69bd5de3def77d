"""Make the table of `osr-bench audit`."""

from collections.abc import Sequence

from osr_bench.data.audit import Finding
from osr_bench.report.tables.table import Section, Table, Text


def as_table(title: str, findings: Sequence[Finding]) -> Table:
    """Return a line for each set and a column for each check. Bold marks a warning."""
    checks = list(dict.fromkeys(finding.check for finding in findings))
    set_names = dict.fromkeys(finding.set for finding in findings)
    cells = {(finding.set, finding.check): _cell(finding) for finding in findings}
    lines = [
        [Text(name), *(cells.get((name, check), Text()) for check in checks)] for name in set_names
    ]
    note = "AUROC against the known test set of class-blind detectors; counts of exact copies."
    return Table(f"{title}: audit", ["set", *checks], [Section("", lines)], [note])


def _cell(finding: Finding) -> Text:
    text = f"{finding.value:.3f} {finding.detail}" if finding.detail else str(finding.value)
    return Text(text, bold=bool(finding.warning))
