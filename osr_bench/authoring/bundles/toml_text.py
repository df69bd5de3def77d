"""Write plain data as TOML, which Python's library can only read."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def dumps(content: Mapping[str, Any]) -> str:
    """Return the TOML of values, tables and lists of tables. A table holds only values."""
    values, sections = {}, []
    for name, value in content.items():
        if isinstance(value, Mapping):
            sections.append([f"[{_key(name)}]", *_assignments(value)])
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            sections += [[f"[[{_key(name)}]]", *_assignments(table)] for table in value]
        else:
            values[name] = value
    return "\n\n".join(map("\n".join, [list(_assignments(values)), *sections])) + "\n"


def _assignments(table: Mapping[str, Any]) -> Iterator[str]:
    return (f"{_key(name)} = {_value(value)}" for name, value in table.items())


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
