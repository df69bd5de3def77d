"""Sort records into run_groups, within which like is ranked with like."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from osr_bench.core.convention import Convention
from osr_bench.errors import choose
from osr_bench.recipe import GIVEN, SCORES
from osr_bench.results import row_tags
from osr_bench.results.labels import changes
from osr_bench.results.pooling import Column, Row
from osr_bench.results.record import Failure, Record
from osr_bench.results.runs import Results, Run, former_names, in_order
from osr_bench.results.spec import Spec

ONE_NETWORK = (
    "Seeds do not retrain a fixed backbone: they share the same network. Equal runs count once, "
    "and a spread is that of the method's own fit."
)


@dataclass
class RunGroup:
    """One data set, preprocessing, preset, kind of starting weights and auxiliary data."""

    title: str
    spec: Spec  # of any one of its runs
    rows: list[Row]
    columns: list[Column]
    shared: str = ""  # the changed settings that all rows have
    judges: dict[str, "RunGroup"] = field(default_factory=dict)  # its settings' runs for each rule
    convention: Convention = field(default_factory=Convention)
    picked: bool = False  # whether the user named its columns

    @property
    def full_title(self) -> str:
        return self.title + f", {self.shared}" * bool(self.shared)

    def with_rows(self, rows: Sequence[Row]) -> "RunGroup":
        copies = [replace(row) for row in rows]
        return replace(self, rows=copies, shared=_shorten(copies))

    @property
    def shown(self) -> list[Column]:
        """The columns, with each group's mean after its last one."""
        shown = list(self.columns)
        for group, names in self.convention.groups.items():
            copies = {name: [c for c in self.columns if c.name == name] for name in names}
            if present := [column for found in copies.values() for column in found]:
                members = (c[0] if len(c) == 1 else Column(n, n, None) for n, c in copies.items())
                mean = Column(group, group, None, members=tuple(members))
                shown.insert(max(map(shown.index, present)) + 1, mean)
        return shown

    @property
    def caveats(self) -> list[str]:
        """What a reader must know about a spread over seeds."""
        records = [record for row in self.rows for record in row.records]
        if self.spec.dataset.split is None:
            fixed = any(row.spec.recipe.is_fixed and len(row.runs) > 1 for row in self.rows)
            return [ONE_NETWORK] * fixed
        return ["Each seed has its own class split.", *{r.caveat for r in records if r.caveat}]

    @property
    def measured(self) -> list[Column]:
        return [column for column in self.columns if column.identity]

    @property
    def mean_of_all(self) -> Column:
        return Column("mean", "", None, members=tuple(self.measured))

    @property
    def mean(self) -> Column:
        """Of the data set's own default sets, since a further one may repeat their images."""
        usual = () if self.picked or len(self.measured) < 2 else self._defaults()
        members = tuple(column for column in self.measured if column.name in usual)
        return replace(self.mean_of_all, members=members) if members else self.mean_of_all

    @property
    def is_of_installed_data(self) -> bool:
        return self.rows[0].request.data.reference == self.spec.dataset.name.partition("~")[0]

    def _defaults(self) -> tuple[str, ...]:
        listed = (record.defaults for row in self.rows for record in row.records)
        return next(filter(None, listed), ())


def start_of(spec: Spec) -> str:
    """Starting weights may have seen the unknown classes, so such runs are ranked apart."""
    recipe = spec.first_recipe
    if recipe.network in (GIVEN, SCORES):
        return "given outputs" if recipe.network == GIVEN else "given scores"
    if recipe.pretrained:
        return "pretrained"
    return f"checkpoint {recipe.weights[:8]}" if recipe.weights else "scratch"


def _advantages(spec: Spec) -> str:
    """What a run has seen beside the known classes, as the end of a title."""
    start, outliers = start_of(spec), spec.auxiliary
    auxiliary = f", auxiliary outliers {outliers.name} {outliers.digest[:8]}" if outliers else ""
    return f", {start}" * (start != "scratch") + auxiliary


def group_runs(
    results: Results, datasets: Sequence[str] = (), unknown: Sequence[str] = ()
) -> list[RunGroup]:
    """Runs on held-out classes are shown only when asked for by name. `unknown` picks columns."""
    found = _group_runs(results, datasets)
    offered = {column.name for run_group in found for column in run_group.columns}
    groups = {group for run_group in found for group in run_group.convention.groups}
    chosen = [choose("unknown set", name, offered | groups) for name in unknown]
    for run_group in found if chosen else ():
        names = dict.fromkeys(n for c in chosen for n in run_group.convention.groups.get(c, [c]))
        run_group.picked = True
        run_group.columns = [
            column for name in names for column in run_group.columns if column.name == name
        ]
    return [run_group for run_group in found if run_group.columns]


def only_columns(found: Sequence[RunGroup], names: Collection[str]) -> list[RunGroup]:
    """Unlike `unknown` in `run_groups`, it leaves the columns in their usual order."""
    narrowed = (replace(s, columns=[c for c in s.columns if c.name in names]) for s in found)
    return [run_group for run_group in narrowed if run_group.columns]


def _first(one: Run | Failure) -> Record | Failure:
    return one.record if isinstance(one, Run) else one


def _group_runs(results: Results, datasets: Sequence[str]) -> list[RunGroup]:
    groups: dict[tuple[str, ...], list[Run | Failure]] = defaultdict(list)
    failures = (file.content for file in results.failures.values())
    everything: list[Run | Failure] = [*results.runs.values(), *failures]
    for stored in everything:
        spec = _first(stored).spec
        data = spec.dataset
        footing = start_of(spec) + _advantages(spec)
        groups[data.name, spec.preset, footing, data.identity()].append(stored)
    found = {key: _run_group(groups[key]) for key in sorted(groups)}
    for (name, preset, start, identity), run_group in found.items():
        alike = [other for key, other in found.items() if key[:3] == (name, preset, start)]
        if len(alike) > 1:
            run_group.title += f", data {identity[:8]}"
        for key, other in found.items():
            if (*key[1:3], other.spec.dataset.holdout_of) == (preset, start, identity):
                run_group.judges[key[0].rpartition("~")[2]] = other
    if not datasets:
        return [run_group for run_group in found.values() if not run_group.spec.dataset.holdout_of]
    names = [choose("data set", name, {key[0] for key in found}) for name in datasets]
    return [
        run_group
        for name in dict.fromkeys(names)
        for key, run_group in found.items()
        if key[0] == name
    ]


def _run_group(stored: list[Run | Failure]) -> RunGroup:
    rows: dict[str, Row] = {}
    for one in sorted(stored, key=lambda one: (_first(one).spec.seed, _first(one).key)):
        first = _first(one)
        setting = first.spec.setting()
        row = rows.get(setting) or rows.setdefault(setting, Row(first.label, first.spec))
        if isinstance(one, Run):
            row.runs.append(one)
        else:
            row.failures.append(one)
    row_tags.tell_apart(rows)
    ordered = sorted(rows.values(), key=lambda row: (row.spec.method, row.label))
    spec = ordered[0].spec
    preset = f", {spec.preset} preset" * (spec.recipe.network != SCORES)
    title = spec.dataset.name + preset + _advantages(spec)
    newest = max(map(_first, stored), key=lambda one: one.created)
    convention = newest.convention or Convention()
    return RunGroup(title, spec, ordered, _columns(ordered), _shorten(ordered), {}, convention)


def _shorten(rows: Sequence[Row]) -> str:
    """Take the settings that all rows share out of their labels. A lone row keeps its method's."""
    changed = [changes(row.spec, row.request) for row in rows]
    shared = [
        f"{name}={value}"
        for name, value in changed[0].items()
        if all(one.get(name) == value for one in changed)
        and (len(rows) > 1 or name not in rows[0].spec.params)
    ]
    for row, own in zip(rows, changed, strict=True):
        settings = [f"{name}={value}" for name, value in own.items()]
        kept = ", ".join(setting for setting in settings if setting not in shared)
        row.short_label = row.label.replace(f" ({', '.join(settings)})", kept and f" ({kept})")
    return ", ".join(shared)


def _columns(rows: Sequence[Row]) -> list[Column]:
    """One for each name and data. A set that was renamed has one, under its present name."""
    runs = [run for row in rows for run in row.runs]
    failures = [failure for row in rows for failure in row.failures]
    records = [file.content for run in runs for file in run.files]
    renamed = former_names(records)
    empty = [*(run.missing for run in runs), *(failure.columns for failure in failures)]
    copies: dict[str, set[str]] = {name: set() for names in empty for name in names}
    for found in (measurement for run in runs for measurement in run.measurements):
        name = renamed.get((found.name, found.cell.identity), found.name)
        copies.setdefault(name, set()).add(found.cell.identity)
    columns = []
    for name in filter(copies.__contains__, in_order([*records, *failures])):
        columns += [] if copies[name] else [Column(name, name, None)]
        for identity in sorted(copies[name]):
            title = f"{name} [{identity[:6]}]" if len(copies[name]) > 1 else name
            former = tuple(old for (old, i), now in renamed.items() if (now, i) == (name, identity))
            columns.append(Column(title, name, identity, former))
    return columns
