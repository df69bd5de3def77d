"""Describe how options are written on the command line."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `osr-bench --help` imports this module, and must not import pydantic
    from pydantic import BaseModel

# These are the headings under which `--help` lists the options.
WHAT, DATA, BACKBONE = "What to run", "Data", "Backbone"
WHERE, HOW, OUTPUT = "Where to run", "How to compute", "Results"
GROUPS = WHAT, DATA, BACKBONE, WHERE, HOW, OUTPUT


@dataclass(frozen=True)
class Flag:
    """The command-line form of an option. It stands in the annotation of the option's field.

    Attributes:
        group: The heading under which `--help` lists the option.
        help: The option's description.
        metavar: What `--help` calls the option's value. An option without one is a switch.
        names: The flag's spellings. By default, the flag is named after the option.
        repeatable: Whether the flag may be given several times.
        is_path: Whether the value is a path, which in a matrix file counts from that file's folder.
    """

    group: str
    help: str
    metavar: str = ""
    names: tuple[str, ...] = ()
    repeatable: bool = False
    is_path: bool = False


def flags_of(*models: type[BaseModel]) -> dict[str, Flag]:
    """Return the flag of each option that the models declare, with its `names` filled in."""
    flags = {}
    for model in models:
        for option, field in model.model_fields.items():
            for annotation in field.metadata:
                if isinstance(annotation, Flag):
                    names = annotation.names or (f"--{option.replace('_', '-')}",)
                    flags[option] = replace(annotation, names=names)
    return flags


def as_arguments(values: BaseModel, declared_in: type[BaseModel]) -> list[str]:
    """Return the command-line arguments for those options that differ from their defaults."""
    arguments = []
    for option, flag in flags_of(declared_in).items():
        value = getattr(values, option)
        if value == declared_in.model_fields[option].default:
            continue
        if isinstance(value, bool):
            arguments.append(flag.names[0] if value else f"--no-{flag.names[0][2:]}")
        elif flag.repeatable:
            arguments += [word for item in value for word in (flag.names[0], item)]
        else:
            text = with_commas(value) if isinstance(value, tuple) else str(value)
            arguments += [flag.names[0], text]
    return arguments


def with_commas(names: Iterable[str]) -> str:
    """Join names into one argument. A name that holds a comma or a quote is quoted as in CSV."""
    return ",".join(
        '"' + name.replace('"', '""') + '"' if "," in name or '"' in name else name
        for name in names
    )


def split_quoted(text: str) -> list[str] | None:
    """Undo `with_commas`, or return None if the text is not one line with quotation marks."""
    if '"' in text and text.isprintable():
        return next(csv.reader([text], skipinitialspace=True))
    return None
