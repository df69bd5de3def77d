"""Records and cards that someone has edited, one field at a time."""

import copy

from pydantic import ValidationError

from osr_bench.results.record import Failure, Record


def places(content, above=()):
    """Yield the keys that lead to each text. Of a list, the first item stands for all."""
    if isinstance(content, str):
        yield above
    elif isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content))[:1]:
            yield from places(content[key], (*above, key))


def with_value(content, place, value):
    holder = edited = copy.deepcopy(content)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return edited


def rewrite(path, content):
    """Write a record with the right key and checksum. Return False if its fields are invalid."""
    try:
        stored = (Failure if content["status"] == "failed" else Record).model_validate(content)
    except ValidationError:
        return False
    path.write_text(stored.model_copy(update={"key": stored.spec.key()}).to_json())
    return True
