"""Which class each logit of a user's network stands for."""

from collections import Counter
from collections.abc import Sequence

from osr_bench.errors import UsageError, choose

ALPHABETICAL = "alphabetical"  # as torchvision's ImageFolder sorts: 0, 1, 10, 2


def named(order: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    """`order` in the data's spelling. It is empty if the data has that order already."""
    from osr_bench.data.user.collection import class_name

    if len(order) == 1 and order[0].lower() == ALPHABETICAL:
        order = sorted(classes)
    elif len(order) == 1:
        raise UsageError(
            f"--class-order takes {ALPHABETICAL}, the classes with commas between them, or a file "
            f"of them. There is no file {order[0]}."
        )
    spelt = tuple(choose("known class in --class-order", class_name(n), classes) for n in order)
    counts = Counter(spelt)
    if spelt and (wrong := [name for name in classes if counts[name] != 1]):
        how = "twice" if wrong[0] in spelt else "nowhere"
        raise UsageError(
            f"--class-order must name each known class once, and has {wrong[0]!r} {how}."
        )
    return () if spelt == tuple(classes) else spelt
