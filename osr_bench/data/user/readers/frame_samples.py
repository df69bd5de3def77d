"""Take the samples out of a table in memory: vectors, rows with categories and gaps, or texts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from osr_bench.data.user.collection import Collection, class_name
from osr_bench.data.user.readers import cell_values, columns, side_columns, tables
from osr_bench.data.user.readers.frames import Frame
from osr_bench.dataset import Array
from osr_bench.errors import UsageError, abbreviated_list
from osr_bench.images import is_image
from osr_bench.samples import texts
from osr_bench.samples.rows import Rows


def read(frame: Frame, categories: Sequence[str] | None = None, *, labelled: bool) -> Collection:
    """Decide what each column is, and read the samples. Labelled ones are checked for leaks.

    `categories` are given if an earlier file of the same data has settled them.
    """
    if labelled:
        frame = frame.with_one_label_column()
        if frame.label_index(labelled=True) is None:
            raise UsageError(
                f"{frame.path} has no column `{frame.roles.labels[0]}`, only "
                f"{abbreviated_list(frame.header)}. In a TOML file, under [columns], write "
                'label = "NAME".'
            )
    if (index := _text_index(frame, categories)) is not None:
        return read_texts(frame, index, labelled=labelled)
    features = columns.features_of(frame)
    if categories is None:
        categories = _categories_among(frame, features)
    values = _values(frame, features, categories, gaps=True)
    collection = _collection(frame, values, categories, np.float64, labelled=labelled)
    if labelled:
        collection.doubts += columns.check_values(frame, collection, values)
    collection.layout = _layout(collection)
    read_side_columns(frame, collection, labelled=labelled)
    return collection


def read_features(
    frame: Frame,
    features: Sequence[str],
    categories: Sequence[str] = (),
    *,
    labelled: bool,
    gaps: bool = True,
    precision: type = np.float64,
) -> Collection:
    """Read the columns `features` as vectors, with any labels that the table has."""
    values = _values(frame, features, categories, gaps=gaps)
    return _collection(frame, values, categories, precision, labelled=labelled)


def _values(
    frame: Frame, features: Sequence[str], categories: Sequence[str], *, gaps: bool
) -> dict[str, Array]:
    """Return each feature's numbers, or the codes of its categories."""
    counts = Counter(frame.header)
    for name in features:
        if counts[name] != 1:
            amount = "two columns named" if counts[name] else "no column"
            raise UsageError(f"{frame.path} has {amount} {name!r}.")
    index_of = {name: index for index, name in enumerate(frame.header)}
    frame.check_has_cells([index_of[name] for name in features])
    numeric = [index_of[name] for name in features if name not in categories]
    numbers = iter(cell_values.numbers(frame, numeric, gaps=gaps))
    return {
        name: cell_values.category_codes(frame, index_of[name])
        if name in categories
        else next(numbers)
        for name in features
    }


def _collection(
    frame: Frame,
    values: dict[str, Array],
    categories: Sequence[str],
    precision: type,
    *,
    labelled: bool,
) -> Collection:
    """Return rows that are joined from the columns `values` only as they are read."""

    def read_rows(rows: Array) -> Array:
        joined: Array = np.stack([column[rows] for column in values.values()], dtype=precision)
        return np.ascontiguousarray(joined.T)

    collection = _labels(frame, labelled=labelled)
    collection.features = tuple(values)
    collection.categories = tuple(name for name in values if name in categories)
    collection.has_gaps = any(np.isnan(column.min()) for column in values.values())
    words = (frame.words(frame.header.index(name)).distinct for name in collection.categories)
    collection.words = sorted({word for distinct in words for word in distinct})
    index = np.arange(len(frame.places))
    collection.vectors = Rows(read_rows, index, (len(values),), np.dtype(precision))
    return collection


def read_texts(frame: Frame, index: int, *, labelled: bool) -> Collection:
    """Read one column as texts, with any labels that the table has."""
    words, name = frame.words(index), frame.header[index]
    cell_values.refuse_nested(frame, index, words)
    if labelled:
        cell_values.refuse_empty(frame, words, "the text is empty. Fill it in, or remove the row")
        if all(map(is_image, words.distinct)):
            raise UsageError(
                f"{frame.path}: the column {name!r} names image files. To read the images, give a "
                "CSV file in which that column is called `path`."
            )
    collection = _labels(frame, labelled=labelled)
    collection.features = (name,)
    distinct = np.array(list(map(texts.cleaned, words.distinct)), object)
    collection.vectors = Rows.of(distinct[words.indices])
    collection.layout = f"texts from the column {name}"
    read_side_columns(frame, collection, labelled=labelled)
    return collection


def read_side_columns(frame: Frame, collection: Collection, *, labelled: bool) -> None:
    """Give a role to each column that holds no samples and no labels, or note that it is unread."""
    label_index = frame.label_index(labelled=labelled)
    if label_index is not None:
        collection.layout += f", labels from {frame.header[label_index]}"
    features = set(collection.features)
    unused = [
        index
        for index, name in enumerate(frame.header)
        if index != label_index and name not in features
    ]
    if labelled:
        others = side_columns.from_table(frame, unused)
        side_columns.assign_roles(collection, others, frame.roles, str(frame.path))
    else:
        names = [frame.header[index] for index in unused]
        side_columns.note_unread(collection, [name for name in names if name])


def _labels(frame: Frame, *, labelled: bool) -> Collection:
    """Return a collection with each row's place and label, and no samples yet."""
    count = len(frame.places)
    collection = Collection(frame.places, [""] * count, [""] * count)
    if (index := frame.label_index(labelled=labelled)) is None:
        return collection
    words = frame.words(index)
    if labelled:
        cell_values.refuse_nested(frame, index, words)
        cell_values.refuse_empty(frame, words, "the label is empty. Label the row, or remove it")
    cell_values.refuse_too_long(frame, index, words, "label")
    classes = np.array(list(map(class_name, words.distinct)), object)
    collection.labels = classes[words.indices].tolist()
    return collection


def _text_index(frame: Frame, categories: Sequence[str] | None) -> int | None:
    """Return the index of the column of texts, or None if the samples are the table's rows.

    That column has a text's name, or else is the only feature and differs in most rows.
    """
    roles = frame.roles
    if roles.text:
        return frame.header.index(frame.named_by_user(roles.text))
    if roles.features or categories is not None:
        return None
    with_a_role = columns.role_columns(frame)
    free = [
        index
        for index, name in enumerate(frame.header)
        if index not in with_a_role
        and name not in roles.ignore
        and not (columns.is_row_number(name) or columns.is_id(name) or columns.is_label(name))
    ]
    names = tables.TEXT if len(free) == 1 else tables.TEXT_WORDS
    found = []
    for index in free:
        name = frame.header[index]
        if name in roles.categories or not (name in names or len(free) == 1):
            continue
        words = frame.words(index)
        if name in names:
            is_text = cell_values.holds_words(frame, index) or not any(words.distinct)
        else:
            is_text = cell_values.holds_words(frame, index) and cell_values.is_mostly_unique(words)
        if is_text:
            found.append(index)
    if len(found) > 1:
        first, second = (frame.header[index] for index in found[:2])
        raise UsageError(
            f"{frame.path} has texts in the columns {first!r} and {second!r}. Keep one, or name it "
            'in a TOML file, as text = "…" under [columns].'
        )
    return found[0] if found else None


def _categories_among(frame: Frame, features: Sequence[str]) -> list[str]:
    categories = set(map(frame.named_by_user, frame.roles.categories))
    wanted = set(features) - categories
    for index, name in enumerate(frame.header):
        if name in wanted and cell_values.holds_words(frame, index):
            cell_values.check_is_category(frame, index)
            categories.add(name)
    return [name for name in features if name in categories]


def _layout(collection: Collection) -> str:
    """Say what the features were taken for. Every category is named."""
    if not collection.categories:
        return f"features from the columns {abbreviated_list(collection.features)}"
    layout = f"categories from the columns {', '.join(collection.categories)}"
    if numeric := [name for name in collection.features if name not in collection.categories]:
        layout += f", numbers from {abbreviated_list(numeric)}"
    return layout
