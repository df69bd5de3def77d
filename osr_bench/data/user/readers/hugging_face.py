"""Image data sets of Hugging Face's `datasets` library: from the hub, saved, or as objects."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from osr_bench.data.spec import HUB
from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.readers import side_columns, splits, tables
from osr_bench.errors import Unavailable, UsageError


def holds(source: str) -> bool:
    folder = Path(source)
    saved = all((folder / name).is_file() for name in ("state.json", "dataset_info.json"))
    return source.startswith(HUB) or saved or (folder / "dataset_dict.json").is_file()


def is_object(thing: Any) -> bool:
    return any(cls.__module__.startswith("datasets.") for cls in type(thing).__mro__)


def load(source: str, *, offline: bool) -> Any:
    """`hf:NAME`, `hf:NAME:CONFIGURATION`, `hf:FOLDER`, or a folder of `save_to_disk`."""
    name, configuration = source.removeprefix(HUB), ""
    if not (local := Path(name).is_dir()):
        name, _, configuration = name.partition(":")
        if offline:
            raise Unavailable(
                f"{source} is not in the cache, and downloads are off. Run once with a network, or "
                "give a folder that `save_to_disk` wrote.",
                "offline",
            )
    try:
        import datasets
    except ImportError:
        raise UsageError(f"{source} needs `pip install 'osr-bench[datasets]'`.") from None
    was_offline, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, local
    try:
        if source.startswith(HUB):
            return datasets.load_dataset(name, configuration or None)
        return datasets.load_from_disk(source)
    except Exception as error:
        raise UsageError(f"Cannot load {source}: {type(error).__name__}: {error}") from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def read(loaded: Any, name: str, named: tables.Columns, *, labelled: bool) -> Collection:
    """Each image's own bytes are kept, so nothing is encoded again."""
    import datasets

    parts = dict(loaded) if isinstance(loaded, Mapping) else {"": loaded}
    if not all(isinstance(part, datasets.Dataset) for part in parts.values()):
        raise UsageError(f"{name} is streamed. Load it without `streaming=True`.")
    found = Collection()
    if labelled and len(parts) > 1 and (others := [n for n in parts if n.lower() not in SPLITS]):
        found.doubts.append(
            f"Left out, as neither train, validation nor test: {', '.join(others)}."
        )
        parts = {split: part for split, part in parts.items() if split not in others}
    if not any(map(len, parts.values())):
        raise UsageError(f"{name} has no samples in a train, validation or test split.")
    features = next(iter(parts.values())).features
    images = [n for n, kind in features.items() if isinstance(kind, datasets.Image)]
    image = _one(name, "path", named.path, images, features)
    labels = [n for n, kind in features.items() if isinstance(kind, datasets.ClassLabel)]
    labels = labels or [n for n in features if tables.column_name(n) in tables.LABEL]
    label = _one(name, "label", named.label, labels, features) if labelled else None
    found.declared = isinstance(features.get(label), datasets.ClassLabel)
    for split, part in parts.items():
        own, source = Collection(), f"{name}, {split}" if split else name
        for row, text in enumerate(_texts(part, label) if label else [""] * len(part)):
            if text is None:
                raise UsageError(f"{source}[{row}]: {label} must be one name or number.")
            own.add(f"{source}[{row}]", text)
        if labelled:
            side_columns.account(own, _side_columns(part, (image, label)), named, source)
        if split.lower() in SPLITS and (len(parts) > 1 or not any(own.splits)):
            own.splits = splits.within(SPLITS[split.lower()], own.splits)
        found.extend(own)
        found.layout = found.layout or own.layout

    def contents() -> Iterator[bytes]:
        for part in parts.values():
            raw = part.with_format(None).select_columns([image])
            for row in raw.cast_column(image, datasets.Image(decode=False)):
                yield _bytes(row[image] or {})

    found.contents = contents()
    labels_from = f", labels from {label}" if labelled else ""
    found.layout = f"images from the column {image}{labels_from}{found.layout}"
    return found


def _texts(part: Any, column: str) -> list[str | None]:
    """Return the cells of a column as text, with None for a cell that is no name or number."""
    names = getattr(part.features[column], "names", None)
    return [
        (names[value] if names and value != -1 else str(value))
        if isinstance(value, str | int | float)
        else None
        for value in part.with_format(None)[column][:]
    ]


def _side_columns(part: Any, used: tuple[str | None, ...]) -> dict[str, list[str]]:
    """Return the other columns. Those of images or lists count as empty, and are not decoded."""
    import datasets

    others = {}
    for column, kind in part.features.items():
        if column not in used:
            is_plain = isinstance(kind, datasets.Value | datasets.ClassLabel)
            cells = _texts(part, column) if is_plain else [None] * len(part)
            others[tables.column_name(column)] = [cell or "" for cell in cells]
    return others


def _one(name: str, role: str, given: str | None, found: list[str], features: Any) -> str:
    found = [n for n in features if tables.column_name(n) == given] if given else found
    if len(found) != 1:
        what = "images" if role == "path" else "labels"
        raise UsageError(
            f"{name} has {len(found)} columns of {what}, among {', '.join(features)}. Keep one, or "
            f'name it in a TOML file, as {role} = "…" under [columns].'
        )
    return found[0]


def _bytes(image: Mapping[str, Any]) -> bytes:
    """Nothing for a missing image, which is then reported among the unreadable ones."""
    path = Path(image.get("path") or "")
    return image.get("bytes") or (path.read_bytes() if path.is_file() else b"")
