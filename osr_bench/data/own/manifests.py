"""A CSV file of image paths and labels."""

import unicodedata
from pathlib import Path, PureWindowsPath

from osr_bench.data.own import tables
from osr_bench.data.own.collection import Collection
from osr_bench.errors import UsageError


def find(path: Path) -> tables.CsvFile | None:
    """None if the file has no column of paths, and so must hold vectors."""
    return tables.CsvFile.find(path, lambda header: not set(header).isdisjoint(tables.PATH))


def read(table: tables.CsvFile, *, labelled: bool) -> Collection:
    path_at = table.column(tables.PATH) or 0
    if labelled and table.column(tables.LABEL) is None:
        raise UsageError(f"{table.path} has a column of paths but no `label` column.")
    found, describe = Collection(), table.label_and_split(labelled=labelled)
    for line, cells in table.rows():
        if (file := _locate(cells[path_at], table.path.parent)) is None:
            raise table.error(
                line, f"there is no image {cells[path_at]!r} (paths count from {table.path.parent})"
            )
        found.add(str(file), *describe((line, cells)), file)
    if not found.files:
        raise UsageError(f"{table.path} lists no images.")
    return found


def _locate(text: str, folder: Path) -> Path | None:
    """A Windows path with a drive is looked for from the manifest's own folder name onwards."""
    options = [text, text.replace("\\", "/")]
    windows = PureWindowsPath(text)
    if windows.drive and folder.name in windows.parts:
        options.append("/".join(windows.parts[windows.parts.index(folder.name) + 1 :]))
    for option in options:
        for spelling in (option, *(unicodedata.normalize(form, option) for form in ("NFC", "NFD"))):
            if (folder / spelling).is_file():
                return folder / spelling
    return None
