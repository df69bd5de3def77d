"""Sort records into sheets, within which like is ranked with like."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from osr_bench.errors import choose
from osr_bench.evaluation.statistics import Summary
from osr_bench.runs.record import Cell, Failure, Record
from osr_bench.runs.results import Results
from osr_bench.runs.spec import Spec


@dataclass(frozen=True)
class Column:
    title: str
    name: str  # of the unknown set
    digest: str | None  # None if no run has had its data


@dataclass(frozen=True)
class Value:
    """A summary over seeds, or the reason why there is none."""

    summary: Summary | None = None
    reason: str | None = None


@dataclass
class Row:
    """Runs that differ in their seed alone."""

    label: str
    spec: Spec
    records: list[Record] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def cell(self, record: Record, column: Column) -> Cell | None:
        cell = record.cells.get(column.name)
        return cell if cell and cell.identity == column.digest else None

    def by_seed(self, columns: Sequence[Column], metric: str, decision: str) -> dict[int, float]:
        """Each seed's mean over `columns`. A seed that lacks one of them has no mean."""
        means = {}
        for record in self.records:
            cells = (self.cell(record, column) for column in columns)
            found = [cell.value(metric, decision) for cell in cells if cell]
            values = [value for value in found if value is not None]
            if values and len(values) == len(columns):
                means[record.spec.seed] = sum(values) / len(values)
        return means

    def value(self, columns: Sequence[Column], metric: str, decision: str) -> Value:
        if values := self.by_seed(columns, metric, decision):
            return Value(Summary.of(list(values.values())))
        if not self.records:
            return Value(reason=f"failed: {self.failures[0].error.splitlines()[0]}")
        if len(columns) != 1:
            return Value(reason="incomplete")
        reasons = (record.missing.get(columns[0].name) for record in self.records)
        reason = next(filter(None, reasons), None)
        return Value(reason=f"no data: {reason}" if reason else "not run")

    def accuracy(self) -> Summary | None:
        cells = (next(iter(record.cells.values()), None) for record in self.records)
        values = [cell.metrics["accuracy"] for cell in cells if cell]
        return Summary.of(values) if values else None

    def seconds(self, *stages: str) -> float:
        """The mean time of a run's stages."""
        total = sum(record.seconds.get(stage, 0) for record in self.records for stage in stages)
        return total / max(len(self.records), 1)


@dataclass
class Sheet:
    """One data set, preprocessing, preset and kind of starting weights."""

    title: str
    spec: Spec  # of any one of its runs
    rows: list[Row]
    columns: list[Column]
    stand_in: "Sheet | None" = None  # the same settings on held-out known classes

    @property
    def caveats(self) -> list[str]:
        """What a reader must know about a spread over class splits."""
        records = [record for row in self.rows for record in row.records]
        if self.spec.dataset.split is None:
            return []
        return ["Each seed has its own class split.", *{r.caveat for r in records if r.caveat}]

    @property
    def measured(self) -> list[Column]:
        return [column for column in self.columns if column.digest]


def start_of(spec: Spec) -> str:
    """Starting weights may have seen the unknown classes, so such runs are ranked apart."""
    if spec.recipe.pretrained:
        return "pretrained"
    return f"checkpoint {spec.recipe.weights[:8]}" if spec.recipe.weights else "scratch"


def sheets(
    results: Results, datasets: Sequence[str] = (), unknown: Sequence[str] = ()
) -> list[Sheet]:
    """Stand-in problems are shown only when asked for by name. `unknown` picks columns."""
    found = _sheets(results, datasets)
    offered = {column.name for sheet in found for column in sheet.columns}
    names = [choose("unknown set", name, offered) for name in unknown]
    for sheet in found if names else ():
        sheet.columns = [
            column for name in names for column in sheet.columns if column.name == name
        ]
    return [sheet for sheet in found if sheet.columns]


def _sheets(results: Results, datasets: Sequence[str]) -> list[Sheet]:
    groups: dict[tuple[str, ...], list[Record | Failure]] = defaultdict(list)
    everything: list[Record | Failure] = [*results.records, *results.failures]
    for stored in everything:
        spec, data = stored.spec, stored.spec.dataset
        groups[data.name, spec.preset, start_of(spec), data.identity()].append(stored)
    found = {key: _sheet(groups[key]) for key in sorted(groups)}
    for (name, preset, start, identity), sheet in found.items():
        alike = [other for key, other in found.items() if key[:3] == (name, preset, start)]
        if len(alike) > 1:
            sheet.title += f", data {identity[:8]}"
        for key, other in found.items():
            if (*key[1:3], other.spec.dataset.holdout_of) == (preset, start, identity):
                sheet.stand_in = other
    if not datasets:
        return [sheet for sheet in found.values() if not sheet.spec.dataset.holdout_of]
    names = [choose("data set", name, {key[0] for key in found}) for name in datasets]
    return [
        sheet for name in dict.fromkeys(names) for key, sheet in found.items() if key[0] == name
    ]


def _sheet(stored: list[Record | Failure]) -> Sheet:
    rows: dict[str, Row] = {}
    for one in sorted(stored, key=lambda one: (one.spec.seed, one.key)):
        setting = one.spec.setting()
        row = rows.get(setting) or rows.setdefault(setting, Row(one.label, one.spec))
        if isinstance(one, Record):
            row.records.append(one)
        else:
            row.failures.append(one)
    _tell_apart(rows)
    ordered = sorted(rows.values(), key=lambda row: (row.spec.method, row.label))
    spec, start = ordered[0].spec, start_of(ordered[0].spec)
    title = f"{spec.dataset.name}, {spec.preset} preset" + f", {start}" * (start != "scratch")
    return Sheet(title, spec, ordered, _columns(ordered))


def _tell_apart(rows: dict[str, Row]) -> None:
    """Rows that differ in more than their label shows: in a version, or in a plugin's code."""
    by_label = defaultdict(list)
    for setting, row in rows.items():
        by_label[row.label].append((setting, row))
    for same in by_label.values():
        if len(same) > 1:
            by_version = len({row.spec.version for _, row in same}) == len(same)
            for setting, row in same:
                row.label += f" [v{row.spec.version}]" if by_version else f" [{setting[:6]}]"


def _columns(rows: Iterable[Row]) -> list[Column]:
    stored = [one for row in rows for one in (*row.records, *row.failures)]
    digests: dict[str, set[str]] = {}
    for one in sorted(stored, key=lambda one: -len(one.columns)):
        for name in one.columns:
            digests.setdefault(name, set())
            if isinstance(one, Record) and name in one.cells:
                digests[name].add(one.cells[name].identity)
    columns = []
    for name, copies in digests.items():
        if len(copies) > 1:
            columns += [Column(f"{name} [{d[:6]}]", name, d) for d in sorted(copies)]
        else:
            columns.append(Column(name, name, next(iter(copies), None)))
    return columns
