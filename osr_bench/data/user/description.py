"""Read the small TOML file that can describe a user's data set, and add a request's options."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from osr_bench.core.schema import Frozen, parse, read_toml, spell_keys
from osr_bench.data import archives
from osr_bench.data.spec import HUB, OTHER_CLASSES, TEST_ONLY, DataRequest
from osr_bench.data.user.collection import class_name
from osr_bench.data.user.readers import text_files
from osr_bench.data.user.readers.tables import SUFFIXES, Columns
from osr_bench.errors import UsageError

ClassName = Annotated[str, BeforeValidator(lambda name: class_name(str(name)))]
UnknownSet = str | tuple[str | int, ...]  # An unknown set is a path, or the classes to hold out.

_PATH_FIELDS = ("known", "train", "validation", "test", "images")


class Hints(Frozen):
    """Hints tell the readers of files what the files themselves do not say.

    Attributes:
        columns: The roles that the user has given to the columns of tables.
        images: The folder that listed paths and ids count from.
        classes: The user's list of classes, which confirms names that would be refused.
        given: Whether the files hold a network's outputs, for `--backbone given`.
        texts: The column of texts in the first file of the known data, if that file holds texts.
        categories: The columns of categories in that file, if it holds vectors or table rows.
    """

    columns: Columns = Columns()
    images: str | None = None
    classes: tuple[ClassName, ...] = ()
    given: bool = False
    texts: str | None = None
    categories: tuple[str, ...] | None = None


class Description(Frozen):
    """A description says where a user's data is and how to read it. Its fields are TOML keys.

    The known data is either `known`, or else `train`, `test` and perhaps `validation`. Each of
    these may be anything that `--dataset` takes.
    """

    name: str = ""
    known: str | None = None
    train: str | None = None
    test: str | None = None
    validation: str | None = None
    unknown: dict[str, UnknownSet] = {}  # noqa: RUF012
    size: int | None = Field(None, ge=4, le=1024)
    mirror: bool = False
    allow_duplicates: bool = False
    skip_unreadable: bool = False
    pixel_range: tuple[int, int] | None = None
    columns: Columns = Columns()
    images: str | None = None
    classes: tuple[ClassName, ...] = ()

    @field_validator("columns", mode="before")
    @classmethod
    def _normalise_columns(cls, columns: Any) -> Any:
        """Spell the keys of [columns] as fields, and take a single name for a list of one."""
        if not isinstance(columns, dict):
            return columns
        fields = dict(spell_keys(Columns.model_fields, columns, "key of [columns]"))
        for name in ("features", "categories", "ignore"):
            if isinstance(fields.get(name), str | int):
                fields[name] = [fields[name]]
        return fields

    @model_validator(mode="after")
    def _check_fields_agree(self) -> Self:
        if bool(self.known) == bool(self.train) or bool(self.train) != bool(self.test):
            raise ValueError("give either `known`, or both `train` and `test`")
        if self.validation and not self.train:
            raise ValueError("`validation` goes with `train` and `test`, and not with `known`")
        if self.pixel_range and not 0 <= self.pixel_range[0] < self.pixel_range[1] <= 65535:
            raise ValueError("pixel_range must rise, between 0 and 65535")
        return self

    def hints(self, *, holds_outputs: bool) -> Hints:
        return Hints(
            columns=self.columns, images=self.images, classes=self.classes, given=holds_outputs
        )

    def known_paths(self) -> dict[str, str]:
        """Return the paths of the known data, by the part that each path is.

        The key is "" for `known`, which names its own parts or has none.
        """
        paths = {
            "": self.known,
            "train": self.train,
            "validation": self.validation,
            "test": self.test,
        }
        return {part: path for part, path in paths.items() if path}

    def unknown_paths(self) -> dict[str, str]:
        """Return the path of each unknown set that has files of its own."""
        return {name: value for name, value in self.unknown.items() if isinstance(value, str)}

    def unknown_classes(self) -> dict[str, list[str]]:
        """Return the classes of each unknown set that is held out of the known data."""
        held_out = {}
        for name, value in self.unknown.items():
            if not isinstance(value, str):
                held_out[name] = [class_name(str(member)) for member in value]
        return held_out


def absolute_reference(reference: str, folder: Path = Path()) -> str:
    """Make a path absolute, counting from `folder`. A name on the hub stays as it is."""
    path = folder / Path(reference.removeprefix(HUB)).expanduser()
    if not reference.startswith(HUB):
        return str(path.resolve())
    if path.is_dir():
        return HUB + str(path.resolve())
    return reference


def display_name(reference: str) -> str:
    """Return the name that tables show for a path: its last part, without a file's suffix."""
    path = Path(reference.removeprefix(HUB))
    if path.is_dir() or reference.startswith(HUB):
        return class_name(path.name)
    if text_files.is_compressed(path) and text_files.suffix_of(path) in (*SUFFIXES, ".jsonl"):
        return class_name(Path(path.stem).stem)
    if archives.is_archive(path):
        return class_name(archives.stem(path.name))
    return class_name(path.stem)


def held_out_set_name(classes: Sequence[str]) -> str:
    """Return the name of the unknown set that these held-out classes make."""
    joined = "+".join(classes)
    return joined if len(joined) <= 32 else f"{len(classes)} held-out classes"


def name_unknown_paths(paths: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """Return the paths of extra unknown sets, each under a name that no other set has."""
    paths_by_name: dict[str, str] = {}
    for path in paths:
        candidates = display_name(path), f"{Path(path).parent.name}/{Path(path).name}", path
        name = next(name for name in candidates if name not in taken and name not in paths_by_name)
        paths_by_name[name] = path
    return paths_by_name


def describe(request: DataRequest) -> tuple[Description, tuple[str, ...]]:
    """Return the description of a request's data, and the names of the unknown sets to test.

    The description has absolute paths. It includes the request's options and unknown sets.
    """
    reference = absolute_reference(request.reference)
    path = Path(reference)
    if path.suffix.lower() == ".toml":
        written = parse(Description, read_toml(path), f"key of {path.name}")
    else:
        written = Description(known=reference)
    unknown, requested_sets = _unknown_sets(written, path, request)
    update: dict[str, Any] = {
        "name": class_name(written.name) or display_name(reference),
        "unknown": unknown,
        "size": request.image_size or written.size,
        "skip_unreadable": request.skip_unreadable or written.skip_unreadable,
        "allow_duplicates": request.allow_duplicates or written.allow_duplicates,
    }
    for field in _PATH_FIELDS:
        if (text := getattr(written, field)) is not None:
            update[field] = _locate(text, path)
    return written.model_copy(update=update), requested_sets


def _unknown_sets(
    written: Description, file: Path, request: DataRequest
) -> tuple[dict[str, UnknownSet], tuple[str, ...]]:
    """Return the unknown sets of a description and of a request, and the names of the sets to test.

    A request that names no set and no class tests all the sets of the description.
    """
    sets: dict[str, UnknownSet] = {}
    for name, value in written.unknown.items():
        sets[name] = _locate(value, file) if isinstance(value, str) else value
    if TEST_ONLY in request.unknown_classes:
        sets.setdefault(TEST_ONLY, (TEST_ONLY,))
    requested = [name for name in request.unknown_classes if name in sets]
    held_out = sorted({class_name(name) for name in request.unknown_classes if name not in sets})
    if held_out:
        name = held_out_set_name(held_out)
        sets[name] = tuple(held_out)
        requested.append(name)
    if request.known_share:
        if OTHER_CLASSES in sets:
            raise UsageError(f"--known-share makes the unknown set {OTHER_CLASSES}. Rename yours.")
        sets[OTHER_CLASSES] = ()  # Its classes are drawn once the files have been read.
        requested.append(OTHER_CLASSES)
    extra_sets = name_unknown_paths(request.unknown_paths, sets)
    sets.update(extra_sets)
    requested.extend(extra_sets)
    return sets, tuple(requested or sets)


def _locate(text: str, file: Path) -> str:
    """Return the absolute form of a path that the description `file` names."""
    if text.startswith(HUB):
        return absolute_reference(text, file.parent)
    for spelling in (text, text.replace("\\", "/")):
        target = file.parent / Path(spelling).expanduser()
        if target.exists():
            return str(target)
    raise UsageError(
        f"{file} names {text!r}, which does not exist. Classes go in a list: [{text!r}]."
    )
