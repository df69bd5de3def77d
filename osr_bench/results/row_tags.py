"""Tell apart the rows that have the same label, as they do after an edit of a method's code."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from osr_bench.core.files import digest_of
from osr_bench.results.pooling import Row


def tell_apart(rows: Mapping[str, Row]) -> None:
    """Append a tag to each label that several rows share. `rows` has the settings as keys."""
    by_label = defaultdict[str, dict[str, Row]](dict)
    for setting, row in rows.items():
        by_label[row.label][setting] = row
    for namesakes in by_label.values():
        if len(namesakes) == 1:
            continue
        for setting, row in namesakes.items():
            others = [other for other in namesakes.values() if other is not row]
            row.tag = f" [{_tag(row, others) or setting[:6]}]"
            row.label += row.tag


def notes(rows: Sequence[Row]) -> Iterator[str]:
    """Say in which order the states of a method's code were first run."""
    first_runs = defaultdict[str, dict[str, str]](dict)
    for row in rows:
        if row.code_tag:
            dates = first_runs[row.spec.method]
            created = min(stored.created for stored in row.stored)
            dates[row.code_tag] = min(created, dates.get(row.code_tag, created))
    for method, dates in first_runs.items():
        if len(dates) > 1:
            ordered = sorted(dates, key=dates.__getitem__)
            listed = ", then ".join(f"{tag} ({dates[tag][:10]})" for tag in ordered)
            yield f"The rows of {method} were made by different code: first {listed}."


def _tag(row: Row, others: Sequence[Row]) -> str | None:
    """Return the first description that no other row fits."""
    for describe in (_version, _code, _training_data):
        if describe(row) not in map(describe, others):
            if describe is _code:
                row.code_tag = _code(row)
            return describe(row)
    return None


def _version(row: Row) -> str:
    return f"v{row.spec.version}"


def _code(row: Row) -> str:
    """Describe the code of the method, together with the code of a user's backbone."""
    method_code = row.spec.code or ""
    backbone_code = row.spec.first_recipe.code
    if method_code and not backbone_code:
        return f"code {method_code[:6]}"
    return f"code {digest_of([method_code, backbone_code])[:6]}"


def _training_data(row: Row) -> str:
    """Describe the training data, unless class splits give each seed of the row other data."""
    data = row.spec.dataset
    return "" if data.varies_by_seed else f"training data {data.train[:6]}"
