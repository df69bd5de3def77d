"""Rewrite the generated blocks of the README and the docs, and one figure, as `make docs` does.

A block stands between `<!-- generated: NAME ARGUMENTS -->` and `<!-- end -->`. NAME is a key of
`GENERATORS`. That function gets each `KEY=VALUE` as a keyword argument, and other words in order.
"""

import re
from collections.abc import Callable

from tools import (
    comparison_figure,
    comparison_tables,
    intent_tables,
    reference_tables,
    reproduction_tables,
    score_tables,
    speed_tables,
)
from tools.committed_results import RESULTS, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), RESULTS / "reference/leaderboard.md"]
GENERATORS: dict[str, Callable[..., str]] = {
    "agreement": comparison_tables.agreement,
    "aosr_tails": comparison_tables.aosr_tails,
    "audit": reference_tables.audit,
    "betas": score_tables.betas,
    "birds": comparison_tables.birds,
    "cgdl": reproduction_tables.cgdl_on_cifar10,
    "densenet": reproduction_tables.densenet,
    "intents": intent_tables.intents,
    "leaderboard": reference_tables.leaderboard,
    "methods": reference_tables.methods,
    "metrics": reference_tables.metrics,
    "openood": comparison_tables.openood,
    "paper_sets": comparison_tables.paper_sets,
    "rates": score_tables.rates,
    "scores": score_tables.scores,
    "speed": speed_tables.speed,
    "speed_in_float32": speed_tables.speed_in_float32,
    "strong": speed_tables.strong,
    "theory": reference_tables.theory,
    "tutorial": score_tables.tutorial,
    "zero_shot": comparison_tables.zero_shot,
}
_BLOCK = re.compile(r"<!-- generated: (?P<call>.+?) -->\n.*?<!-- end -->", re.DOTALL)


def filled(text: str) -> str:
    """Return the text of a page with each of its blocks generated again."""
    return _BLOCK.sub(_generated_block, text)


def _generated_block(match: re.Match[str]) -> str:
    name, *words = match["call"].split()
    arguments = [word for word in words if "=" not in word]
    keywords = dict(word.split("=") for word in words if "=" in word)
    content = GENERATORS[name](*arguments, **keywords).strip("\n")
    return f"<!-- generated: {match['call']} -->\n\n{content}\n\n<!-- end -->"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    comparison_figure.draw()
