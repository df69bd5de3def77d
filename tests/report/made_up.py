"""Records of made-up scores, which take no training."""

import numpy as np

import osr_bench


def scored(method, apart, seeds=3, dataset="own", sets=("near", "far"), validation=60, **more):
    """Unknown scores lie `apart` above the known ones. A seed's methods share their noise."""
    for seed in range(seeds):
        random, count = np.random.RandomState(seed), 90 + validation
        labels = [*np.arange(count) % 3, *["unknown"] * 50 * len(sets)]
        shifts = np.repeat([apart * (at + 1) for at in range(len(sets))], 50)
        osr_bench.evaluate(
            labels,
            np.arange(len(labels)) % 3,
            random.normal(size=len(labels)) + np.r_[np.zeros(count), shifts],
            split=["validation"] * validation + ["test"] * (len(labels) - validation),
            unknown_set=[""] * count + np.repeat(sets, 50).tolist(),
            method=method,
            dataset=dataset,
            seed=seed,
            **more,
        )


def grid(text):
    """The first Markdown table, as a dict of rows."""
    lines = [line.split("|")[1:-1] for line in text.split("\n\n")[1].splitlines()]
    header, _, *rows = ([cell.strip() for cell in line] for line in lines)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}
