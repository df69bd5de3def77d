"""Sort records into run groups, so that only comparable runs are ranked in one table."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from osr_bench.core.convention import Convention
from osr_bench.errors import choose
from osr_bench.recipe import GIVEN, SCORES
from osr_bench.results import row_labels, row_tags
from osr_bench.results.pooling import Column, Row
from osr_bench.results.record import Failure, Record
from osr_bench.results.runs import Results, Run, columns_in_order, former_names
from osr_bench.results.spec import Spec

ONE_NETWORK = (
    "All seeds share one network. Equal runs count once, and a spread is that of the method's own "
    "fit."
)
# The papers on class splits report AUROC. A data set's own convention comes before this one.
CLASS_SPLITS = Convention(metrics=("auroc",))


@dataclass
class RunGroup:
    """The runs that share a data set, preprocessing, preset, starting weights and auxiliary data.

    Attributes:
        title: The data set, the preset of any training, and whatever else sets the group apart.
        spec: The spec of any one of the runs.
        rows: A row for each method and setting.
        columns: A column for each unknown set.
        shared: The changed settings that all rows have.
        judges: For each rule of `--select`, the group that runs the same settings on the held-out
            classes or validation outliers of that rule.
        convention: The data set's customary way to show results.
        picked: Whether the user named the columns.
    """

    title: str
    spec: Spec
    rows: list[Row]
    columns: list[Column]
    shared: str = ""
    judges: dict[str, "RunGroup"] = field(default_factory=dict)
    convention: Convention = field(default_factory=Convention)
    picked: bool = False

    @property
    def full_title(self) -> str:
        """The title, followed by the settings that all rows share."""
        return f"{self.title}, {self.shared}" if self.shared else self.title

    def with_rows(self, rows: Sequence[Row]) -> "RunGroup":
        """Return a copy with only these rows, whose short labels are worked out again."""
        copies = [replace(row) for row in rows]
        title = self.title
        if _is_trained(self.rows) and not _is_trained(rows):
            title = title.replace(f", {self.spec.preset} preset", "", 1)
        return replace(self, title=title, rows=copies, shared=row_labels.shorten(copies))

    @property
    def columns_with_means(self) -> list[Column]:
        """The columns, with the mean of each group of sets after the group's last column."""
        shown = list(self.columns)
        for group, names in self.convention.groups.items():
            if positions := [
                shown.index(column) for column in self.columns if column.name in names
            ]:
                members = tuple(map(self._only_column, dict.fromkeys(names)))
                shown.insert(max(positions) + 1, Column(group, group, None, members=members))
        return shown

    @property
    def caveats(self) -> list[str]:
        """The sentences that a reader needs in order to understand a spread over seeds."""
        if self.spec.dataset.varies_by_seed:
            records = (record for row in self.rows for record in row.records)
            split_caveats = {record.caveat for record in records if record.caveat}
            return ["Each seed has its own class split.", *split_caveats]
        if any(row.spec.recipe.is_fixed and len(row.runs) > 1 for row in self.rows):
            return [ONE_NETWORK]
        return []

    @property
    def measured(self) -> list[Column]:
        """The columns in which at least one run has a result."""
        return [column for column in self.columns if column.identity]

    @property
    def mean_of_all(self) -> Column:
        """The column that averages all measured columns."""
        return Column("mean", "", None, members=tuple(self.measured))

    @property
    def mean(self) -> Column:
        """The column that averages the data set's default unknown sets.

        Extra sets are left out, because they may repeat the images of the default sets. The mean
        is over all columns if the user named them, or if none is a default set.
        """
        if self.picked or len(self.measured) < 2:
            return self.mean_of_all
        default_sets = self._default_sets()
        members = tuple(column for column in self.measured if column.name in default_sets)
        return replace(self.mean_of_all, members=members) if members else self.mean_of_all

    @property
    def is_of_installed_data(self) -> bool:
        return self.rows[0].request.data.reference == self.spec.dataset.name.partition("~")[0]

    def _only_column(self, name: str) -> Column:
        """Return the column of an unknown set, or an empty column if it has none or several."""
        namesakes = [column for column in self.columns if column.name == name]
        return namesakes[0] if len(namesakes) == 1 else Column(name, name, None)

    def _default_sets(self) -> tuple[str, ...]:
        records = (record for row in self.rows for record in row.records)
        return next((record.defaults for record in records if record.defaults), ())


class _GroupKey(NamedTuple):
    """The facts on which all runs of a group agree."""

    dataset: str
    preset: str
    footing: str  # the starting weights and the auxiliary data
    known_share: float
    data_title: str
    data_identity: str

    @property
    def named_alike(self) -> tuple[str, ...]:
        return self.dataset, self.preset, self.footing, self.data_title


def starting_weights(spec: Spec) -> str:
    """Name a run's starting weights, which may have seen the unknown classes."""
    recipe = spec.first_recipe
    if recipe.network == GIVEN:
        return "given outputs"
    if recipe.network == SCORES:
        return "given scores"
    if recipe.is_zero_shot:
        return "zero-shot"
    if recipe.pretrained:
        return "pretrained"
    return f"checkpoint {recipe.weights[:8]}" if recipe.weights else "scratch"


def group_runs(
    results: Results, datasets: Sequence[str] = (), unknown: Sequence[str] = ()
) -> list[RunGroup]:
    """Sort runs into the groups that may be ranked together.

    Args:
        results: The runs.
        datasets: Only these data sets, in this order. Runs on held-out classes are left out unless
            they are named here.
        unknown: Only these unknown sets or groups of sets, in this order.
    """
    run_groups = _of_datasets(_all_groups(results), datasets)
    if unknown:
        _pick_columns(run_groups, unknown)
    return [run_group for run_group in run_groups if run_group.columns]


def only_columns(run_groups: Sequence[RunGroup], names: Collection[str]) -> list[RunGroup]:
    """Keep only the named columns. Unlike `unknown` in `group_runs`, this keeps their order."""
    narrowed = []
    for run_group in run_groups:
        if columns := [column for column in run_group.columns if column.name in names]:
            narrowed.append(replace(run_group, columns=columns))
    return narrowed


def _all_groups(results: Results) -> dict[_GroupKey, RunGroup]:
    failures = (file.content for file in results.failures.values())
    outcomes: list[Run | Failure] = [*results.runs.values(), *failures]
    outcomes_by_key = defaultdict(list)
    for outcome in outcomes:
        spec = _stored(outcome).spec
        footing = starting_weights(spec) + _advantages(spec)
        data = spec.dataset
        share = data.known_share or 0
        key = _GroupKey(data.name, spec.preset, footing, share, data.title, data.identity())
        outcomes_by_key[key].append(outcome)
    groups = {key: _run_group(outcomes_by_key[key]) for key in sorted(outcomes_by_key)}
    title_counts = Counter((group.title, key.data_identity) for key, group in groups.items())
    for key, run_group in groups.items():
        if title_counts[run_group.title, key.data_identity] > 1:  # Only the presets differ.
            run_group.title = _title(run_group.spec, with_preset=True)
        peers = [
            peer for peer in groups if (peer.preset, peer.footing) == (key.preset, key.footing)
        ]
        if any(peer.named_alike == key.named_alike and peer != key for peer in peers):
            run_group.title += f", data {key.data_identity[:8]}"
        for peer in peers:
            if groups[peer].spec.dataset.holdout_of == key.data_identity:
                rule = peer.dataset.rpartition("~")[2]
                run_group.judges[rule] = groups[peer]
    return groups


def _of_datasets(groups: dict[_GroupKey, RunGroup], datasets: Sequence[str]) -> list[RunGroup]:
    if not datasets:
        return [group for group in groups.values() if not group.spec.dataset.holdout_of]
    offered = {key.dataset for key in groups}
    names = dict.fromkeys(choose("data set", name, offered) for name in datasets)
    return [group for name in names for key, group in groups.items() if key.dataset == name]


def _pick_columns(run_groups: Sequence[RunGroup], unknown: Sequence[str]) -> None:
    """Leave each group with only the named columns. A group of sets stands for its members."""
    offered = set()
    for run_group in run_groups:
        offered |= {column.name for column in run_group.columns}
        offered |= run_group.convention.groups.keys()
    choices = [choose("unknown set", name, offered) for name in unknown]
    for run_group in run_groups:
        set_groups = run_group.convention.groups
        names = dict.fromkeys(
            name for choice in choices for name in set_groups.get(choice, [choice])
        )
        run_group.picked = True
        run_group.columns = [
            column for name in names for column in run_group.columns if column.name == name
        ]


def _stored(outcome: Run | Failure) -> Record | Failure:
    """Return the newest record of a finished run, or else the failure itself."""
    return outcome.record if isinstance(outcome, Run) else outcome


def _advantages(spec: Spec) -> str:
    """Name what a run has seen beside the known classes, as the end of a title."""
    ending = ""
    if (start := starting_weights(spec)) != "scratch":
        ending += f", {start}"
    if outliers := spec.auxiliary:
        ending += f", auxiliary outliers {outliers.name} {outliers.digest[:8]}"
    return ending


def _run_group(outcomes: list[Run | Failure]) -> RunGroup:
    rows = _rows(outcomes)
    spec = rows[0].spec
    newest = max(map(_stored, outcomes), key=lambda stored: stored.created)
    has_class_splits = spec.dataset.split is not None and not spec.dataset.holdout_of
    return RunGroup(
        _title(spec, with_preset=_is_trained(rows)),
        spec,
        rows,
        _columns(rows),
        shared=row_labels.shorten(rows),
        convention=newest.convention or (CLASS_SPLITS if has_class_splits else Convention()),
    )


def _title(spec: Spec, *, with_preset: bool) -> str:
    preset = f", {spec.preset} preset" if with_preset else ""
    return spec.dataset.title + preset + _advantages(spec)


def _is_trained(rows: Sequence[Row]) -> bool:
    """Return whether we trained a network for any of the rows, as only then a preset matters."""
    return not all(row.spec.recipe.is_fixed or row.spec.recipe.network == SCORES for row in rows)


def _rows(outcomes: list[Run | Failure]) -> list[Row]:
    """Pool the runs that differ only in their seed, and sort the rows by method and value."""

    def seed_and_key(outcome: Run | Failure) -> tuple[int, str]:
        stored = _stored(outcome)
        return stored.spec.seed, stored.key

    rows: dict[str, Row] = {}
    pooling_keys: dict[str, str] = {}  # Hashing is slow, so it is done once for all seeds.
    for outcome in sorted(outcomes, key=seed_and_key):
        stored = _stored(outcome)
        without_seed = stored.spec.model_dump_json(exclude={"seed"})
        if without_seed not in pooling_keys:
            pooling_keys[without_seed] = stored.spec.pooling_key()
        setting = pooling_keys[without_seed]
        if setting not in rows:
            rows[setting] = Row(stored.label, stored.spec)
        if isinstance(outcome, Run):
            rows[setting].runs.append(outcome)
        else:
            rows[setting].failures.append(outcome)
    row_tags.tell_apart(rows)
    return row_labels.in_order(list(rows.values()))


def _columns(rows: Sequence[Row]) -> list[Column]:
    """Return a column for each unknown set, and for each version of that set's data.

    A set that was renamed has one column, under its present name.
    """
    runs = [run for row in rows for run in row.runs]
    failures = [failure for row in rows for failure in row.failures]
    records = [file.content for run in runs for file in run.files]
    present_names = former_names(records)
    identities = _identities_by_set(runs, failures, present_names)
    columns = []
    for name in columns_in_order([*records, *failures]):
        if name not in identities:
            continue
        if not identities[name]:
            columns.append(Column(name, name, None))
        for identity in sorted(identities[name]):
            title = f"{name} [{identity[:6]}]" if len(identities[name]) > 1 else name
            old_names = tuple(
                old_name
                for (old_name, old_identity), present_name in present_names.items()
                if (present_name, old_identity) == (name, identity)
            )
            columns.append(Column(title, name, identity, old_names))
    return columns


def _identities_by_set(
    runs: Sequence[Run], failures: Sequence[Failure], present_names: dict[tuple[str, str], str]
) -> dict[str, set[str]]:
    """Return the identities of each unknown set's data. A set with no result has none."""
    identities: dict[str, set[str]] = {}
    for failure in failures:
        for name in failure.columns:
            identities.setdefault(name, set())
    for run in runs:
        for name in run.missing:
            identities.setdefault(name, set())
        for measurement in run.measurements:
            identity = measurement.cell.identity
            name = present_names.get((measurement.name, identity), measurement.name)
            identities.setdefault(name, set()).add(identity)
    return identities
