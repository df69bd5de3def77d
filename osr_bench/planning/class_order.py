"""Read --class-order, which says what class each logit of a user's network stands for."""

from collections import Counter
from collections.abc import Sequence

from osr_bench.errors import UsageError, choose

ALPHABETICAL = "alphabetical"  # as torchvision's ImageFolder sorts: 0, 1, 10, 2


def parse(order: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    """Return `order` in the data's spelling, or () if the data has that order already."""
    from osr_bench.data.user.collection import class_name

    if len(order) == 1 and order[0].lower() == ALPHABETICAL:
        order = sorted(classes)
    elif len(order) == 1:
        raise UsageError(
            f"--class-order takes {ALPHABETICAL}, the classes with commas between them, or a file "
            f"of them. There is no file {order[0]}."
        )
    if not order:
        return ()
    names = tuple(
        choose("known class in --class-order", class_name(name), classes) for name in order
    )
    counts = Counter(names)
    for name in classes:
        if counts[name] != 1:
            how_often = "twice" if counts[name] else "nowhere"
            raise UsageError(
                f"--class-order must name each known class once, and has {name!r} {how_often}."
            )
    return () if names == tuple(classes) else names
