"""Describe a method's parameters for people to read."""

from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from osr_bench.results.labels import show_value


def parameters(model: type[BaseModel]) -> list[tuple[str, str, str]]:
    """Return each field's name, default and meaning."""
    rows = []
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        meaning = field.description or ""
        if get_origin(field.annotation) is Literal:
            meaning += f" ({', '.join(map(show_value, get_args(field.annotation)))})"
        default_text = "required" if field.is_required() else show_value(default)
        rows.append((name, default_text, meaning.strip()))
    return rows
