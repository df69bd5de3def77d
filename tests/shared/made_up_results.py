"""Records that take no training, and records that someone has edited."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

import osr_bench
from osr_bench.results.record import Failure, Record


@pytest.fixture(scope="session")
def made_up_records():
    def made_up_records(
        method, apart, seeds=3, dataset="own", sets=("near", "far"), validation=60, **more
    ):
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

    return made_up_records


@pytest.fixture(scope="session")
def markdown_rows():
    def markdown_rows(text):
        """The first Markdown table, as a dict of rows."""
        lines = [line.split("|")[1:-1] for line in text.split("\n\n")[1].splitlines()]
        header, _, *rows = ([cell.strip() for cell in line] for line in lines)
        return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}

    return markdown_rows


@pytest.fixture(scope="session")
def nasty_names():
    return ("<script>", "=1+1", "a_b&c%", "[x]|$y^~\\{")


@pytest.fixture(scope="session")
def nasty_results(nasty_names, run):
    def nasty_results():
        """Such names as data set, classes, unknown sets and method."""
        y = np.arange(400) % 4
        np.savez(
            "x.npz",
            x=np.eye(4)[y] * 5 + np.random.RandomState(0).normal(size=(400, 4)),
            y=np.array(nasty_names)[y],
        )
        Path("x.toml").write_text(
            "name = '<script>'\nknown = 'x.npz'\n[unknown]\n"
            + "".join(f"'{n}' = ['{nasty_names[3]}']\n" for n in nasty_names)
        )
        Path("named.py").write_text(
            "import osr_bench\nfrom osr_bench_methods.softmax import Softmax\n"
            "class Named(Softmax):\n    class Params(Softmax.Params):\n        note: str = ''\n"
        )
        run("named.py", "x.toml", set={"Named.note": list(nasty_names)})

    return nasty_results


@pytest.fixture(scope="session")
def edit_json():
    def edit_json(path, change):
        change(content := json.loads(Path(path).read_text(encoding="utf-8")))
        Path(path).write_text(json.dumps(content), encoding="utf-8")

    return edit_json


@pytest.fixture(scope="session")
def text_places():
    def text_places(content, above=()):
        """Yield the keys that lead to each text. Of a list, the first item stands for all."""
        if isinstance(content, str):
            yield above
        elif isinstance(content, dict | list):
            for key in content if isinstance(content, dict) else range(len(content))[:1]:
                yield from text_places(content[key], (*above, key))

    return text_places


@pytest.fixture(scope="session")
def with_value():
    def with_value(content, place, value):
        holder = edited = copy.deepcopy(content)
        for key in place[:-1]:
            holder = holder[key]
        holder[place[-1]] = value
        return edited

    return with_value


@pytest.fixture(scope="session")
def rewrite_record():
    def rewrite_record(path, content):
        """Write a record with the right key and checksum. Return whether it is valid."""
        try:
            stored = (Failure if content["status"] == "failed" else Record).model_validate(content)
        except ValidationError:
            return False
        path.write_text(stored.model_copy(update={"key": stored.spec.key()}).to_json())
        return True

    return rewrite_record
