"""Define the job, which planning hands to an executor."""

from collections.abc import Collection
from pathlib import Path

from osr_bench.backbones.design import Design
from osr_bench.backbones.text_model import TextModel
from osr_bench.core.convention import Convention
from osr_bench.core.files import slug
from osr_bench.core.schema import Frozen
from osr_bench.recipe import Recipe
from osr_bench.results.folder import set_digests
from osr_bench.results.labels import run_label
from osr_bench.results.record import Failure, now
from osr_bench.results.runs import Run
from osr_bench.results.spec import Request, Spec


class UnknownSets(Frozen):
    """The unknown sets that a job is asked to measure, beside those that its data set offers."""

    digests: dict[str, str]  # the digest of each requested set that is available
    missing: dict[str, str]  # why each of the other requested sets is unavailable
    shifted: dict[str, str] = {}  # noqa: RUF012  # the digest of each requested shifted known set
    offered: tuple[str, ...]  # all sets that the data set has, in its order
    # Only an installed data set has default sets here, because a file's can change between runs.
    defaults: tuple[str, ...]
    convention: Convention | None = None
    exposed: tuple[str, ...] = ()  # the sets that resemble the auxiliary outliers

    @property
    def requested(self) -> tuple[str, ...]:
        """Return the names of all requested sets, whether they are available or not."""
        return self.in_order([*self.digests, *self.missing])

    @property
    def all_digests(self) -> dict[str, str]:
        return set_digests(self.digests, self.shifted)

    def in_order(self, names: Collection[str]) -> tuple[str, ...]:
        """Return the names in the data set's order. Names that it does not offer come last."""
        offered = [name for name in self.offered if name in names]
        return tuple(dict.fromkeys([*offered, *names]))

    def is_former_name(self, name: str, digest: str) -> bool:
        """Return whether a set that was measured under `name` is now requested under another."""
        return name not in self.offered and digest in self.digests.values()


class PublishedEncoder(Frozen):
    """A text encoder as it was published, with the key under which the cache holds it."""

    key: str
    model: TextModel
    folder: Path


class Job(Frozen):
    """One run, with all that a process on another machine needs in order to carry the run out."""

    key: str
    network_key: str
    backbone_key: str | None = None  # set if the method's own network starts from the backbone
    request: Request
    spec: Spec
    backbone_recipe: Recipe  # what the method finds in `task.backbone`
    design: Design | None = None  # the shared backbone's design, if the method uses that backbone
    start_file: Path | None  # the weights that the backbone starts from
    encoder: PublishedEncoder | None = None  # if the samples are texts
    trainer: "Job | None" = None  # the job that trains the backbone, if that is a method's network
    unknown: UnknownSets
    earlier: tuple[Path, ...] = ()  # the records of this run that the plan found
    needs: tuple[str, ...] = ()  # what the method declares that it needs
    leaves_moments: bool = False  # whether to cache the inner layers' moments for a later job

    @property
    def label(self) -> str:
        return run_label(self.spec, self.request)

    @property
    def backbone_is_encoder(self) -> bool:
        """Return whether the shared backbone is the text encoder with its probe."""
        return self.spec.encoder == self.spec.recipe

    @property
    def first_key(self) -> str:
        """Return the key of the network that is trained first, which other jobs may share."""
        if self.trainer:
            return self.trainer.first_key
        return self.backbone_key or self.network_key

    @property
    def earlier_training(self) -> "Job | None":
        """Return the job that trains the network from which this job's network comes, if any."""
        return self._for_backbone() if self.backbone_key else self.trainer

    def _for_backbone(self) -> "Job":
        """Return a post-hoc job that trains the backbone from which this job's network starts."""
        post_hoc_spec = self.spec.model_copy(
            update={
                "own_network": False,
                "recipe": self.backbone_recipe,
                "backbone_recipe": None,
                "auxiliary": None,
            }
        )
        return self.model_copy(
            update={"spec": post_hoc_spec, "network_key": self.first_key, "backbone_key": None}
        )

    def tensorboard_folder(self, root: Path) -> Path:
        """Return the folder in which TensorBoard finds the training curve of the job's network."""
        spec = self.spec
        name = f"{slug(spec.method) if spec.own_network else 'backbone'}-seed{spec.seed}"
        return root / slug(spec.dataset.name) / f"{name}-{self.network_key[:8]}"

    def is_done(self, run: Run) -> bool:
        """Return whether a stored run has every requested set, under its present name."""
        sets = self.unknown
        has_results = all(run.has(name, digest) for name, digest in sets.digests.items())
        has_reasons = set(sets.missing) <= set(run.columns)
        needs_renaming = any(
            sets.is_former_name(name, cell.digest) for name, cell in run.record.cells.items()
        )
        has_shifted = all(run.has_shifted(name, digest) for name, digest in sets.shifted.items())
        return has_results and has_shifted and has_reasons and not needs_renaming

    def failure(self, error: str, traceback: str) -> Failure:
        """Return the note that is stored in place of a record when this job fails."""
        return Failure(
            key=self.key,
            spec=self.spec,
            request=self.request,
            created=now(),
            columns=self.unknown.requested,
            offered=self.unknown.offered,
            defaults=self.unknown.defaults,
            convention=self.unknown.convention,
            error=error,
            traceback=traceback,
        )
