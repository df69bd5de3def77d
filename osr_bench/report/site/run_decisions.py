"""Gather what a run's page shows under each decision that a visitor can choose."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import NATIVE, USUAL_RATE, OperatingPoint
from osr_bench.report.site import addresses, confusion, visitor_notes
from osr_bench.report.site.gallery import Mistake
from osr_bench.report.tables import classes
from osr_bench.report.tables.table import Table
from osr_bench.results import class_outcomes, measuring
from osr_bench.results.predictions import Predictions
from osr_bench.results.record import Record
from osr_bench.results.runs import File, Measurement


class RunDecision:
    """A run's figures and errors at one operating point.

    Attributes:
        point: The operating point.
        addresses: The views that show the point, with spaces between them. A method with no rule
            of its own has one point for the native view and for the view at the usual rate.
        mistakes: Each unknown set's number of accepted images and its surest mistakes, which the
            page adds if it shows images.
    """

    def __init__(
        self,
        file: File[Record],
        saved: Predictions | None,
        point: OperatingPoint,
        views: Sequence[OperatingPoint],
    ) -> None:
        self.point = point
        self.addresses = " ".join(map(addresses.of_point, views))
        self.is_default = NATIVE in views
        self.set_names = list(file.content.cells)
        self.mistakes: dict[str, tuple[int, list[Mistake]]] = {}
        self._file = file
        self._saved = saved

    def figure(self, metric: str, set_name: str) -> float | None:
        value = self._values[metric][set_name]
        return None if isinstance(value, str) else value

    def shifted_share(self, set_name: str) -> float | None:
        """Return the share of a shifted known set that the decision accepts, if it can be had."""
        if self.point.accept == USUAL_RATE:
            return self._file.content.shifted[set_name].accepted.get(self.point.decision)
        return self._saved.accepted_share(set_name, self.point) if self._saved else None

    @property
    def metrics(self) -> list[str]:
        """The metrics that have a figure on any unknown set."""
        return [
            metric
            for metric, by_set in self._values.items()
            if not all(isinstance(value, str) for value in by_set.values())
        ]

    @property
    def why_undecided(self) -> str | None:
        """Why the run has no figures that need a decision, if it has none."""
        if "macro_f1" in self.metrics or not self.set_names:
            return None
        _, explanation = visitor_notes.empty_cell(str(self._values["macro_f1"][self.set_names[0]]))
        return explanation

    @property
    def threshold(self) -> float | None:
        """The threshold on the score. A method's own rule need not be such a threshold."""
        if self._saved is None or self.point.decision == "native":
            return None
        return self._saved.threshold(self.point)

    @property
    def doubts(self) -> list[str]:
        record = self._file.content
        return list(measuring.doubts(record, self.point, record.validation_count))

    @cached_property
    def confusions(self) -> dict[str, dict[str, Any]]:
        return confusion.by_set(self._file.content, self._saved, self.point)

    @property
    def class_tables(self) -> dict[str | None, Table]:
        """A table of the most accepted classes, for each unknown set that has several."""
        if self._saved is None or not self._saved.classes or self.why_undecided:
            return {}
        *unknown_sets, _known = class_outcomes.of_run(self._file.content, self._saved, self.point)
        return {
            outcomes.name: classes.as_table(outcomes, "", confusion.MAX_LISTED)
            for outcomes in unknown_sets
            if len(outcomes.classes) > 1
        }

    @cached_property
    def _values(self) -> dict[str, dict[str, float | str]]:
        """Each metric's figure on each unknown set, or the reason why there is none."""
        cells = self._file.content.cells
        measurements = [Measurement(name, cell, self._file) for name, cell in cells.items()]
        return {
            metric: {one.name: measuring.value(one, metric, self.point) for one in measurements}
            for metric in METRICS
        }


def of_run(file: File[Record], saved: Predictions | None) -> list[RunDecision]:
    """Return the distinct decisions that the site's operating points are for this run."""
    views_by_point = defaultdict(list)
    for view in addresses.POINTS:
        views_by_point[view.for_method(own_rule=file.content.own_rule)].append(view)
    return [RunDecision(file, saved, point, views) for point, views in views_by_point.items()]
