"""Sort the post-hoc methods' rows by their backbone, for a table of scores against backbones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from osr_bench.errors import UsageError
from osr_bench.results import row_labels
from osr_bench.results.grouping import RunGroup
from osr_bench.results.labels import is_of_method
from osr_bench.results.pooling import Column, Row
from osr_bench.results.row_labels import Settings, Variant


@dataclass(frozen=True)
class BackboneGroup:
    """The runs on one backbone.

    Attributes:
        network: The name that `--backbone` takes.
        label: That name, with the settings that tell the backbone from the others.
        run_group: The backbone's rows. Their shown labels name the score alone.
    """

    network: str
    label: str
    run_group: RunGroup


@dataclass(frozen=True)
class ScoresByBackbone:
    """The post-hoc runs on one data set.

    Attributes:
        backbones: A group for each backbone. Only the rows of one backbone are ranked together.
        scores: One row of each score, in the table's order.
        column: The unknown set, or the mean of several, that every cell shows.
        left_out: The methods that train a network of their own.
    """

    backbones: list[BackboneGroup]
    scores: list[Row]
    column: Column
    left_out: list[str]


def by_data(run_groups: Sequence[RunGroup]) -> list[ScoresByBackbone]:
    """Join the run groups that have the same data, and split their rows by backbone."""
    together = defaultdict[object, list[RunGroup]](list)
    for run_group in run_groups:
        if run_group.measured:
            data = run_group.spec.dataset
            together[data.title, data.identity()].append(run_group)
    tables = [
        _scores_by_backbone(groups)
        for groups in together.values()
        if not all(row.spec.own_network for group in groups for row in group.rows)
    ]
    if together and not tables:
        raise UsageError(
            "--by-backbone shows post-hoc methods, and all these methods train their own network. "
            "To run post-hoc methods on such a network, use `run --backbone method:NAME`."
        )
    return tables


def with_score_names(run_groups: Sequence[RunGroup]) -> list[RunGroup]:
    """Let the label of a score name that score's rows on all backbones."""
    names = {
        (backbone.run_group.title, row.label): row.names
        for crossed in by_data(run_groups)
        for backbone in crossed.backbones
        for row in backbone.run_group.rows
    }

    def named(row: Row, title: str) -> Row:
        return replace(row, names=(*row.names, *names.get((title, row.label), ())))

    return [
        replace(group, rows=[named(row, group.title) for row in group.rows]) for group in run_groups
    ]


def all_names(run_groups: Sequence[RunGroup]) -> set[str]:
    """Return the labels of the backbones and the scores, which `--name` may replace."""
    names = set()
    for crossed in by_data(run_groups):
        for backbone in crossed.backbones:
            names |= {backbone.network, backbone.label}
        names |= {row.shown_label for row in crossed.scores}
    return names


def _scores_by_backbone(run_groups: Sequence[RunGroup]) -> ScoresByBackbone:
    placed = [
        (index, replace(row))
        for index, run_group in enumerate(run_groups)
        for row in run_group.rows
        if not row.spec.own_network
    ]
    rows = [row for _, row in placed]
    scores = list(map(_score_of, rows))
    for row, score, settings in zip(rows, scores, row_labels.with_defaults(scores), strict=True):
        row.shown_label = score.label(settings)
        row.names = (row.shown_label, score.label(score.changed), *row.names)
    in_order = sorted(
        (rows[index] for index in row_labels.order(scores)), key=lambda row: row.place
    )

    variants = list(map(_backbone_of, rows))
    shared = row_labels.shared_settings(variants)
    shown = row_labels.with_defaults(variants)
    backbones: dict[tuple[int, str], BackboneGroup] = {}
    for index in sorted(row_labels.order(variants), key=lambda index: placed[index][0]):
        group_index, row = placed[index]
        unshared = {name: value for name, value in shown[index].items() if name not in shared}
        label = variants[index].label(_without_owner(unshared, row))
        if (group_index, label) not in backbones:
            settings_text = ", ".join(f"{name}={value}" for name, value in shared.items())
            empty = replace(run_groups[group_index], rows=[], shared=settings_text)
            backbones[group_index, label] = BackboneGroup(variants[index].name, label, empty)
        backbones[group_index, label].run_group.rows.append(row)

    all_rows = (row for run_group in run_groups for row in run_group.rows)
    return ScoresByBackbone(
        list(backbones.values()),
        list({row.shown_label: row for row in in_order}.values()),
        _column(run_groups),
        left_out=sorted({row.spec.method for row in all_rows if row.spec.own_network}),
    )


def _score_of(row: Row) -> Variant:
    return Variant.of(row, lambda name: is_of_method(name, row.spec))


def _backbone_of(row: Row) -> Variant:
    variant = Variant.of(row, lambda name: name != "backbone" and not is_of_method(name, row.spec))
    return replace(variant, name=row.spec.backbone_name, tag="")


def _without_owner(settings: Settings, row: Row) -> Settings:
    """Shorten the names of a backbone's settings, since its heading says whose they are."""
    owner = row.spec.trainer.method if row.spec.trainer else "backbone"
    return {name.removeprefix(f"{owner}."): value for name, value in settings.items()}


def _column(run_groups: Sequence[RunGroup]) -> Column:
    """Return the mean over the sets of all the groups' means, so that all cells compare."""
    members = {
        (member.name, member.identity): member
        for run_group in run_groups
        for member in run_group.mean.members
    }
    if len(members) == 1:
        return next(iter(members.values()))
    return replace(run_groups[0].mean, members=tuple(members.values()))
