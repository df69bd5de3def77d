"""The small TOML file that can describe a user's data set."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from osr_bench.core.schema import Frozen, parse, read_toml, spell_keys
from osr_bench.data import archives
from osr_bench.data.spec import HUB, DataRequest
from osr_bench.data.user.collection import class_name
from osr_bench.data.user.readers.tables import Columns
from osr_bench.errors import UsageError

ClassName = Annotated[str, BeforeValidator(lambda name: class_name(str(name)))]


class Hints(Frozen):
    """What the readers of files cannot know by themselves."""

    columns: Columns = Columns()
    images: str | None = None  # the folder that listed paths and ids count from
    classes: tuple[ClassName, ...] = ()  # confirms names that would be refused
    given: bool = False  # the files hold a network's outputs


class Description(Frozen):
    name: str = ""
    known: str | None = None  # anything that `--dataset` takes ...
    train: str | None = None  # ... or two such
    test: str | None = None
    validation: str | None = None  # beside `train` and `test`
    unknown: dict[str, str | tuple[str | int, ...]] = {}  # noqa: RUF012  # a path, or classes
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
    def _spelt(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        spelt = spell_keys(Columns.model_fields, given, "key of [columns]")
        lists = (name for name in ("features", "ignore") if isinstance(spelt.get(name), str | int))
        return spelt | {name: [spelt[name]] for name in lists}

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if bool(self.known) == bool(self.train) or bool(self.train) != bool(self.test):
            raise ValueError("give either `known`, or both `train` and `test`")
        if self.validation and not self.train:
            raise ValueError("`validation` goes with `train` and `test`, and not with `known`")
        if self.pixel_range and not 0 <= self.pixel_range[0] < self.pixel_range[1] <= 65535:
            raise ValueError("pixel_range must rise, between 0 and 65535")
        return self

    def hints(self, *, given: bool) -> Hints:
        return Hints(columns=self.columns, images=self.images, classes=self.classes, given=given)

    def known_paths(self) -> dict[str, str]:
        """By the split that each path is, or "" if it has its own splits or none."""
        paths = {
            "": self.known,
            "train": self.train,
            "validation": self.validation,
            "test": self.test,
        }
        return {split: path for split, path in paths.items() if path}

    def unknown_paths(self) -> dict[str, str]:
        return {name: value for name, value in self.unknown.items() if isinstance(value, str)}

    def unknown_classes(self) -> dict[str, list[str]]:
        lists = {name: value for name, value in self.unknown.items() if not isinstance(value, str)}
        return {name: [class_name(str(c)) for c in classes] for name, classes in lists.items()}


def absolute(reference: str, folder: Path = Path()) -> str:
    """A name on the hub stays as it is."""
    path = folder / Path(reference.removeprefix(HUB)).expanduser()
    if reference.startswith(HUB):
        return HUB + str(path.resolve()) if path.is_dir() else reference
    return str(path.resolve())


def plain_name(reference: str) -> str:
    path = Path(reference.removeprefix(HUB))
    if path.is_dir() or reference.startswith(HUB):
        return class_name(path.name)
    return class_name(archives.stem(path.name) if archives.is_archive(path) else path.stem)


def column_of(classes: Sequence[str]) -> str:
    """The name of the unknown set that these held-out classes make."""
    joined = "+".join(classes)
    return joined if len(joined) <= 32 else f"{len(classes)} held-out classes"


def columns_of(paths: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """The paths of further unknown sets, by names that no other set has."""
    named: dict[str, str] = {}
    for path in paths:
        options = plain_name(path), f"{Path(path).parent.name}/{Path(path).name}", path
        named[next(name for name in options if name not in {*taken, *named})] = path
    return named


def describe(request: DataRequest) -> tuple[Description, tuple[str, ...]]:
    """The description, with absolute paths, and the unknown sets that are asked for."""
    path = Path(reference := absolute(request.reference))

    def placed(text: str | None) -> str | None:
        if text is None or text.startswith(HUB):
            return text and absolute(text, path.parent)
        for spelling in (text, text.replace("\\", "/")):
            if (target := path.parent / Path(spelling).expanduser()).exists():
                return str(target)
        raise UsageError(
            f"{path} names {text!r}, which does not exist. Classes go in a list: [{text!r}]."
        )

    given = Description(known=reference)
    if path.suffix.lower() == ".toml":
        given = parse(Description, read_toml(path), f"key of {path.name}")
    sets = {name: placed(v) if isinstance(v, str) else v for name, v in given.unknown.items()}
    asked = [name for name in request.unknown_classes if name in sets]
    if classes := sorted({class_name(n) for n in request.unknown_classes if n not in sets}):
        asked.append(column_of(classes))
        sets[asked[-1]] = tuple(classes)
    further = columns_of(request.unknown_paths, sets)
    paths = "known", "train", "validation", "test", "images"
    update = {name: placed(getattr(given, name)) for name in paths}
    described = given.model_copy(
        update={
            **update,
            "name": class_name(given.name) or plain_name(reference),
            "unknown": sets | further,
            "size": request.image_size or given.size,
            "skip_unreadable": request.skip_unreadable or given.skip_unreadable,
            "allow_duplicates": request.allow_duplicates or given.allow_duplicates,
        }
    )
    return described, (*asked, *further) or tuple(sets)
