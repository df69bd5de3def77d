"""Run TEXTOIR's protocol with `select`, and write each seed's choice and test figures to CSV files.

Each seed chooses its method and its rate on folds of its own known classes.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

import osr_bench
from tools.committed_results import RESULTS

FOLDER = RESULTS / "intents"
SHARES = 0.25, 0.5, 0.75
# This share of each test set belongs to one of the data set's classes.
IN_SCOPE = {"banking77": 1.0, "clinc150": 4500 / 5700, "stackoverflow": 1.0}
CANDIDATES = "aosr-tails,costarr,gen,nci,rmds"
SETTINGS = {"aosr-tails.combine": "sum"}
FOLDS = 3


def chosen_and_tested(encoder: str, dataset: str, share: float, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as results:
        best = osr_bench.select(
            CANDIDATES,
            dataset,
            set=SETTINGS,
            backbone=f"hf:sentence-transformers/{encoder}",
            known_share=share,
            class_seed=seed,
            accept="best",
            unknown_share=round(1 - share * IN_SCOPE[dataset], 2),
            folds=FOLDS,
            executor="inline",
            results=results,
        ).iloc[0]
        runs = osr_bench.load_results(results, accept=best["accept"])
    tested = runs[(runs["key"] == best["run"]) & (runs["decision"] == "calibrated")].iloc[0]
    choice = {"method": tested["method"], "accept": best["accept"], "in_folds": best["mean"]}
    figures = {name: tested[name] for name in ("macro_f1", "open_set_accuracy", "known_recall")}
    return {"known_share": share, "seed": seed, **choice, **figures}


def complete(path: Path, encoder: str, dataset: str, seeds: int) -> None:
    """Add the rows that a file lacks, and save each as soon as it is known."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows: list[Any] = pd.read_csv(path).to_dict("records") if path.exists() else []
    done = {(row["seed"], row["known_share"]) for row in rows}
    for seed, share in product(range(seeds), SHARES):
        if (seed, share) not in done:
            rows.append(chosen_and_tested(encoder, dataset, share, seed))
            pd.DataFrame(rows).round(6).to_csv(path, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tools.select_intents", description=__doc__)
    parser.add_argument("encoder", help="a model of sentence-transformers, as all-MiniLM-L6-v2")
    parser.add_argument("--seeds", type=int, default=10, help="the number of seeds")
    parser.add_argument("--dataset", choices=list(IN_SCOPE), help="default: all")
    arguments = parser.parse_args()
    for name in [arguments.dataset] if arguments.dataset else IN_SCOPE:
        complete(
            FOLDER / arguments.encoder / f"{name}.csv", arguments.encoder, name, arguments.seeds
        )
