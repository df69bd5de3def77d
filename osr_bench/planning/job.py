"""One run, with all that a process on another machine needs in order to carry it out."""

from collections.abc import Collection
from pathlib import Path

from osr_bench.backbones.design import Design
from osr_bench.core.convention import Convention
from osr_bench.core.files import slug
from osr_bench.core.schema import Frozen
from osr_bench.recipe import Recipe
from osr_bench.results.labels import run_label
from osr_bench.results.record import Failure, now
from osr_bench.results.runs import Run
from osr_bench.results.spec import Request, Spec


class UnknownSets(Frozen):
    digests: dict[str, str]  # of those that were asked for and can be had
    missing: dict[str, str]  # why the others that were asked for cannot
    offered: tuple[str, ...]  # all that the data set has, in its order
    defaults: tuple[str, ...]  # if it is installed; a file's can change from one run to the next
    convention: Convention | None = None
    exposed: tuple[str, ...] = ()  # those that resemble the auxiliary outliers

    @property
    def asked(self) -> tuple[str, ...]:
        return self.in_order([*self.digests, *self.missing])

    def in_order(self, names: Collection[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(name for name in self.offered if name in names), *names]))

    def is_former_name(self, name: str, digest: str) -> bool:
        """Whether a set that was measured under `name` is now asked for under another."""
        return name not in self.offered and digest in self.digests.values()


class Job(Frozen):
    key: str
    network_key: str
    backbone_key: str | None = None  # of the shared backbone, if its own network starts from that
    request: Request
    spec: Spec
    backbone_recipe: Recipe  # what the method is told of the shared backbone
    design: Design | None = None  # of the shared backbone, if the method uses it
    start_file: Path | None  # the weights that the backbone starts from
    unknown: UnknownSets
    earlier: tuple[Path, ...] = ()  # the records of this run that the plan found
    needs: tuple[str, ...] = ()  # as its method declares them
    leaves_moments: bool = False  # of the inner layers, for a later job on its network

    @property
    def label(self) -> str:
        return run_label(self.spec, self.request)

    @property
    def first_key(self) -> str:
        """That of the network which must be trained first, and which other jobs may share."""
        return self.backbone_key or self.network_key

    def of_backbone(self) -> "Job":
        """As if for a post-hoc method, to train the backbone that its own network starts from."""
        plain = {"own_network": False, "recipe": self.backbone_recipe, "backbone_recipe": None}
        spec = self.spec.model_copy(update=plain | {"auxiliary": None})
        return self.model_copy(
            update={"spec": spec, "network_key": self.first_key, "backbone_key": None}
        )

    def board_folder(self, root: Path) -> Path:
        """Where TensorBoard finds the curve of its network."""
        spec = self.spec
        name = f"{slug(spec.method) if spec.own_network else 'backbone'}-seed{spec.seed}"
        return root / slug(spec.dataset.name) / f"{name}-{self.network_key[:8]}"

    def is_done(self, run: Run) -> bool:
        sets = self.unknown
        return (
            all(run.has(name, digest) for name, digest in sets.digests.items())
            and set(sets.missing) <= set(run.columns)
            and not any(sets.is_former_name(n, c.digest) for n, c in run.record.cells.items())
        )

    def failure(self, error: str, traceback: str) -> Failure:
        return Failure(
            key=self.key,
            spec=self.spec,
            request=self.request,
            created=now(),
            columns=self.unknown.asked,
            offered=self.unknown.offered,
            defaults=self.unknown.defaults,
            convention=self.unknown.convention,
            error=error,
            traceback=traceback,
        )
