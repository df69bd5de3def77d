"""Read data sets of Hugging Face's `datasets` library: from the hub, saved, or as objects."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from osr_bench.data.spec import HUB
from osr_bench.data.user.collection import SPLITS, Collection
from osr_bench.data.user.readers import frame_samples, side_columns, splits, tables
from osr_bench.data.user.readers.frames import Frame
from osr_bench.errors import Unavailable, UsageError


def holds(source: str) -> bool:
    """Return whether a source starts with `hf:`, or is a folder that `save_to_disk` wrote."""
    folder = Path(source)
    is_one_split = all((folder / name).is_file() for name in ("state.json", "dataset_info.json"))
    return source.startswith(HUB) or is_one_split or (folder / "dataset_dict.json").is_file()


def is_object(value: Any) -> bool:
    """Return whether a value comes from the `datasets` library, without importing the library."""
    return any(cls.__module__.startswith("datasets.") for cls in type(value).__mro__)


def load(source: str, *, offline: bool) -> Any:
    """Load `hf:NAME`, `hf:NAME:CONFIGURATION`, `hf:FOLDER`, or a folder of `save_to_disk`."""
    name = source.removeprefix(HUB)
    configuration = ""
    is_local = Path(name).is_dir()
    if not is_local:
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
    was_offline = datasets.config.HF_HUB_OFFLINE
    datasets.config.HF_HUB_OFFLINE = is_local
    try:
        if source.startswith(HUB):
            return datasets.load_dataset(name, configuration or None)
        return datasets.load_from_disk(source)
    except Exception as error:
        raise UsageError(f"Cannot load {source}: {type(error).__name__}: {error}") from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def read(loaded: Any, name: str, roles: tables.Columns, *, labelled: bool) -> Collection:
    """Read a `Dataset` or a `DatasetDict`. Each image keeps its bytes, and is not encoded again."""
    import datasets

    parts, doubts = _usable_parts(loaded, name, labelled=labelled)
    features = next(iter(parts.values())).features
    image_columns = [key for key, kind in features.items() if isinstance(kind, datasets.Image)]
    if not image_columns and not roles.path:
        return _read_table(parts, name, roles, doubts, labelled=labelled)
    image_column = _only_column(name, "path", roles.path, image_columns, features)
    layout = f"images from the column {image_column}"
    label_column = None
    if labelled:
        label_column = _only_column(name, "label", roles.label, _label_columns(features), features)
        layout += f", labels from {label_column}"
        parts, label_doubts = _parts_with_labels(parts, label_column, name)
        doubts += label_doubts

    declared = isinstance(features.get(label_column), datasets.ClassLabel)
    collection = Collection(declared=declared, doubts=doubts)
    side_layout = ""
    for split, part in parts.items():
        source = f"{name}, {split}" if split else name
        samples = _read_labels(part, label_column, source)
        if labelled:
            others = _side_columns(part, (image_column, label_column))
            side_columns.assign_roles(samples, others, roles, source)
        is_divided_by_a_column = len(parts) == 1 and any(samples.splits)
        if split.lower() in SPLITS and not is_divided_by_a_column:
            samples.splits = splits.within(SPLITS[split.lower()], samples.splits)
        collection.extend(samples)
        side_layout = side_layout or samples.layout
    collection.contents = _image_bytes(parts.values(), image_column)
    collection.layout = layout + side_layout
    return collection


def _read_table(
    parts: dict[str, Any], name: str, roles: tables.Columns, doubts: list[str], *, labelled: bool
) -> Collection:
    """Read splits without images as one table, of texts or of features."""
    import pandas as pd

    features = next(iter(parts.values())).features
    label_column = None
    if labelled:
        label_column = _only_column(name, "label", roles.label, _label_columns(features), features)
        parts, label_doubts = _parts_with_labels(parts, label_column, name)
        doubts = doubts + label_doubts
        roles = roles.model_copy(update={"label": tables.column_name(label_column)})
    pieces, places = [], []
    for split, part in parts.items():
        piece = part.with_format("pandas")[:]
        for column, kind in features.items():
            if getattr(kind, "names", None):
                piece[column] = _texts(part, column)
        pieces.append(piece)
        source = f"{name}, {split}" if split else name
        places += [f"{source}[{row}]" for row in range(len(part))]
    frame = Frame.of(pd.concat(pieces, ignore_index=True), name, roles, places)
    collection = frame_samples.read(frame, labelled=labelled)
    start = 0
    for split, part in parts.items():
        rows = slice(start, start := start + len(part))
        is_divided_by_a_column = len(parts) == 1 and any(collection.splits)
        if split.lower() in SPLITS and not is_divided_by_a_column:
            collection.splits[rows] = splits.within(SPLITS[split.lower()], collection.splits[rows])
    collection.declared = bool(getattr(features.get(label_column), "names", None))
    collection.doubts += doubts
    return collection


def _usable_parts(loaded: Any, name: str, *, labelled: bool) -> tuple[dict[str, Any], list[str]]:
    """Return the splits to read, by their names, and a doubt if other splits are left out."""
    import datasets

    parts = dict(loaded) if isinstance(loaded, Mapping) else {"": loaded}
    if not all(isinstance(part, datasets.Dataset) for part in parts.values()):
        raise UsageError(f"{name} is streamed. Load it without `streaming=True`.")
    doubts = []
    others = [split for split in parts if split.lower() not in SPLITS]
    if labelled and len(parts) > 1 and others:
        doubts.append(f"Left out, as neither train, validation nor test: {', '.join(others)}.")
        parts = {split: part for split, part in parts.items() if split not in others}
    if not any(map(len, parts.values())):
        raise UsageError(f"{name} has no samples in a train, validation or test split.")
    return parts, doubts


def _parts_with_labels(
    parts: dict[str, Any], column: str, name: str
) -> tuple[dict[str, Any], list[str]]:
    """Return the splits that have labels, and a doubt if other splits are left out.

    A data set keeps the labels of a split secret by making all of them -1 or empty.
    """
    secret = [
        split
        for split, part in parts.items()
        if len(part) and all(label in (-1, None) for label in part.with_format(None)[column][:])
    ]
    remaining = {split: part for split, part in parts.items() if split not in secret}
    if not any(map(len, remaining.values())):
        raise UsageError(
            f"{name} has no labels, as its column {column} is always -1 or empty. Leave it out, "
            "and give only labelled samples as the known data, of which a part is then tested."
        )
    if not secret:
        return parts, []
    return remaining, [f"Left out, as every label is -1 or empty: {', '.join(secret)}."]


def _label_columns(features: Any) -> list[str]:
    """Return the columns of the type `ClassLabel`, or else the columns with a label's name."""
    import datasets

    typed = [column for column, kind in features.items() if isinstance(kind, datasets.ClassLabel)]
    return typed or [column for column in features if tables.column_name(column) in tables.LABEL]


def _only_column(
    name: str, role: str, user_choice: str | None, candidates: list[str], features: Any
) -> str:
    """Return the column that the user chose for a role, or else the only candidate."""
    if user_choice:
        candidates = [column for column in features if tables.column_name(column) == user_choice]
    if len(candidates) != 1:
        content = "images" if role == "path" else "labels"
        raise UsageError(
            f"{name} has {len(candidates)} columns of {content}, among {', '.join(features)}. Keep "
            f'one, or name it in a TOML file, as {role} = "…" under [columns].'
        )
    return candidates[0]


def _read_labels(part: Any, column: str | None, source: str) -> Collection:
    """Return the names and labels of a split's samples. Without a column, every label is ""."""
    samples = Collection()
    labels = _texts(part, column) if column else [""] * len(part)
    for row, label in enumerate(labels):
        if label is None:
            raise UsageError(f"{source}[{row}]: {column} must be one name or number.")
        samples.add(f"{source}[{row}]", label)
    return samples


def _texts(part: Any, column: str) -> list[str | None]:
    """Return the cells of a column as text, with None for a cell that is no name or number."""
    class_names = getattr(part.features[column], "names", None)
    texts: list[str | None] = []
    for value in part.with_format(None)[column][:]:
        if not isinstance(value, str | int | float):
            texts.append(None)
        elif class_names and value != -1:
            texts.append(class_names[value])
        else:
            texts.append(str(value))
    return texts


def _side_columns(part: Any, used: tuple[str | None, ...]) -> dict[str, list[str]]:
    """Return the columns that are not `used`. Images and lists count as empty, and stay encoded."""
    import datasets

    others = {}
    for column, kind in part.features.items():
        if column not in used:
            is_plain = isinstance(kind, datasets.Value | datasets.ClassLabel)
            cells = _texts(part, column) if is_plain else [None] * len(part)
            others[tables.column_name(column)] = [cell or "" for cell in cells]
    return others


def _image_bytes(parts: Iterable[Any], column: str) -> Iterator[bytes]:
    """Yield each image's bytes. A missing image has none, and is later reported as unreadable."""
    import datasets

    for part in parts:
        images = part.with_format(None).select_columns([column])
        for row in images.cast_column(column, datasets.Image(decode=False)):
            image = row[column] or {}
            path = Path(image.get("path") or "")
            if image.get("bytes"):
                yield image["bytes"]
            elif path.is_file():
                yield path.read_bytes()
            else:
                yield b""
