"""Word the title of a table of one or several run groups, and the heading of each group."""

from collections.abc import Sequence

from osr_bench.report.options import Options
from osr_bench.results.grouping import RunGroup


def from_full_to_short(run_groups: Sequence[RunGroup], subject: str, options: Options) -> list[str]:
    """Return the full title, and then ever shorter ones for a caption.

    A caption never has the settings that all rows share, such as the backbone's normalisation.
    """
    datasets, details = _datasets_and_details(run_groups, options)
    data, shared = " and ".join(dict.fromkeys(datasets)), _shared(details)
    without_settings = [part for part in shared if "=" not in part]
    openings = (", ".join([data, *parts]) for parts in (shared, without_settings, []))
    return [*(f"{opening}: {subject}" for opening in openings), subject]


def headings(run_groups: Sequence[RunGroup], options: Options) -> list[list[str]]:
    """Return each group's data set, followed by the parts of its title that some groups lack."""
    datasets, details = _datasets_and_details(run_groups, options)
    shared = _shared(details)
    return [
        [dataset, *(part for part in parts if part not in shared)]
        for dataset, parts in zip(datasets, details, strict=True)
    ]


def _datasets_and_details(
    run_groups: Sequence[RunGroup], options: Options
) -> tuple[list[str], list[list[str]]]:
    split_titles = [options.name_of_run_group(run_group).split(", ") for run_group in run_groups]
    return [parts[0] for parts in split_titles], [parts[1:] for parts in split_titles]


def _shared(details: Sequence[Sequence[str]]) -> list[str]:
    return [part for part in details[0] if all(part in parts for parts in details)]
