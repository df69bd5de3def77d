"""Make the docs' table of open intent detection, from the files of `tools.select_intents`."""

import pandas as pd

from tools import markdown
from tools.committed_results import ROOT
from tools.select_intents import FOLDER, IN_SCOPE, SHARES


def intents(*encoders: str) -> str:
    """Return a row for each data set and share, with a column for each encoder."""
    published = pd.read_csv(ROOT / "osr_bench/report/published.csv")
    rows = []
    for dataset in IN_SCOPE:
        by_encoder = [pd.read_csv(FOLDER / encoder / f"{dataset}.csv") for encoder in encoders]
        for share in SHARES:
            cells = []
            for runs in by_encoder:
                figures = runs[runs["known_share"] == share]["macro_f1"]
                assert len(figures) == 10, "The page says that there are ten seeds."
                cells.append(f"{figures.mean():.3f} ± {figures.std():.3f}")
            quotes = published[published["dataset"] == f"{dataset} with {share:.0%} known"]
            best = quotes.iloc[quotes["value"].argmax()]
            quoted = f"*{best['value']:.3f}, {best['method']}*"
            rows.append([f"`{dataset}`", f"{share:.0%}", *cells, quoted])
    names = (f"`{encoder}`" for encoder in encoders)
    return markdown.table(["Data set", "Known", *names, "*TEXTOIR's best, published*"], rows)
