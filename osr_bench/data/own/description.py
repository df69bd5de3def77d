"""The small TOML file that can describe a user's data set."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from osr_bench.data import archives
from osr_bench.data.own.collection import class_name
from osr_bench.errors import UsageError
from osr_bench.schema import Frozen, parse, read_toml


class Description(Frozen):
    name: str = ""
    known: str | None = None  # anything that `--dataset` takes ...
    train: str | None = None  # ... or two such
    test: str | None = None
    unknown: dict[str, str | tuple[str | int, ...]] = {}  # noqa: RUF012  # a path, or classes
    size: int | None = Field(None, ge=4, le=1024)
    mirror: bool = False
    allow_duplicates: bool = False

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if bool(self.known) == bool(self.train) or bool(self.train) != bool(self.test):
            raise ValueError("give either `known`, or both `train` and `test`")
        return self

    def known_paths(self) -> dict[str, str]:
        """By the split that each path is, or "" if it has its own splits or none."""
        paths = {"": self.known, "train": self.train, "test": self.test}
        return {split: path for split, path in paths.items() if path}

    def unknown_paths(self) -> dict[str, str]:
        return {name: value for name, value in self.unknown.items() if isinstance(value, str)}

    def unknown_classes(self) -> dict[str, list[str]]:
        lists = {name: value for name, value in self.unknown.items() if not isinstance(value, str)}
        return {name: [class_name(str(c)) for c in classes] for name, classes in lists.items()}


def describe(
    path: Path, unknown: tuple[str, ...], size: int | None
) -> tuple[Description, tuple[str, ...]]:
    """The description, with absolute paths, and the columns asked for.

    `unknown` names sets of the TOML file, or else classes to hold out.
    """
    if path.suffix.lower() == ".toml":
        given = parse(Description, read_toml(path), f"key of {path.name}")
    else:
        given = Description(known=path.name)

    def placed(text: str | None) -> str | None:
        if text is None:
            return None
        for spelling in (text, text.replace("\\", "/")):
            if (target := path.parent / Path(spelling).expanduser()).exists():
                return str(target)
        raise UsageError(
            f"{path} names {text!r}, which does not exist. Classes go in a list: [{text!r}]."
        )

    sets = {name: placed(v) if isinstance(v, str) else v for name, v in given.unknown.items()}
    columns = [name for name in unknown if name in sets]
    if classes := sorted({class_name(name) for name in unknown if name not in sets}):
        joined = "+".join(classes)
        columns.append(joined if len(joined) <= 32 else f"{len(classes)} held-out classes")
        sets[columns[-1]] = tuple(classes)
    plain = (
        path.name
        if path.is_dir()
        else archives.stem(path.name)
        if archives.is_archive(path)
        else path.stem
    )
    described = given.model_copy(
        update={name: placed(getattr(given, name)) for name in ("known", "train", "test")}
        | {"name": class_name(given.name or plain), "unknown": sets, "size": size or given.size}
    )
    return described, tuple(columns or sets)
