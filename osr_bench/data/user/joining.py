"""Check that a data set's collections can be joined, and settle the kind of their samples."""

from collections.abc import Sequence
from typing import Any

from osr_bench.data.spec import DataRequest
from osr_bench.data.user.collection import Collection
from osr_bench.data.user.description import Description
from osr_bench.data.user.readers.table_files import NUMBERED
from osr_bench.errors import UsageError
from osr_bench.samples import OUTPUTS, TABLE_ROWS, TEXTS, VECTORS
from osr_bench.samples.kind import SampleKind


def check_alike(
    description: Description, known: Sequence[Collection], collections: Sequence[Collection]
) -> None:
    """Refuse collections whose columns or samples cannot be joined."""
    first = known[0]
    for other in known:
        has_names = description.columns.header and first.kind != TEXTS
        if has_names and other.features != first.features:
            raise UsageError(f"{first.source} and {other.source} have different columns.")
        if description.columns.group and not other.group_column:
            raise UsageError(
                f"{other.source} has no columns, so columns.group cannot apply to it. List its "
                "samples in a table, with their labels and their groups."
            )
    for other in collections:
        if other.form != first.form:
            raise UsageError(
                f"The known data holds {first.form}, but {other.names[0]} is among {other.form}."
            )
        places = [[each.features.index(n) for n in each.categories] for each in (first, other)]
        if places[0] != places[1]:
            raise UsageError(
                f"{first.source} and {other.source} differ in which columns are categories. Give "
                "tables, and list those columns in columns.categories."
            )


def kind_of(collections: Sequence[Collection], request: DataRequest, name: str) -> SampleKind:
    """Return the samples' kind. A gap in any file makes all the vectors table rows."""
    if request.logits == "given":
        return OUTPUTS
    kind = collections[0].kind
    if kind == VECTORS and any(other.has_gaps for other in collections):
        kind = TABLE_ROWS
    if kind == TABLE_ROWS and request.as_is:
        raise UsageError(
            f"{name} has categories or missing values, and a trained network cannot "
            "know how osr-bench encodes those. Give the numbers that the network was trained on."
        )
    return kind


def column_names(first: Collection, description: Description, kind: SampleKind) -> dict[str, Any]:
    """Return the notes that name the features. Without a header, only table rows need names."""
    if description.columns.header:
        return {"features": first.features, "categories": first.categories}
    if kind != TABLE_ROWS:
        return {"features": (), "categories": ()}
    return {
        "features": [f"{NUMBERED}{number}" for number in first.features],
        "categories": [f"{NUMBERED}{number}" for number in first.categories],
    }
