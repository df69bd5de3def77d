"""These fixtures make records with little or no training, and read and edit them."""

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
    """`made_up_records(method, apart)` stores a record of random scores for each seed.

    The scores of the nth unknown set lie n times `apart` above the known scores. All methods get
    the same noise for the same seed.
    """

    def made_up_records(
        method, apart, seeds=3, dataset="own", sets=("near", "far"), validation=60, **more
    ):
        for seed in range(seeds):
            random, count = np.random.RandomState(seed), 90 + validation
            labels = [*np.arange(count) % 3, *["unknown"] * 50 * len(sets)]
            shifts = np.repeat([apart * (index + 1) for index in range(len(sets))], 50)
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
    """`markdown_rows(text)` returns the first Markdown table as {row name: {column: cell}}."""

    def markdown_rows(text):
        lines = [line.split("|")[1:-1] for line in text.split("\n\n")[1].splitlines()]
        header, _, *rows = ([cell.strip() for cell in line] for line in lines)
        return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}

    return markdown_rows


@pytest.fixture(scope="session")
def nasty_names():
    """Return names that HTML, spreadsheets, LaTeX or Markdown would misread unless escaped."""
    return ("<script>", "=1+1", "a_b&c%", "[x]|$y^~\\{")


@pytest.fixture(scope="session")
def nasty_results(nasty_names, run):
    """`nasty_results()` runs a method with `nasty_names` wherever a user can choose a name.

    They name the data set, its classes, its unknown sets and the values of a parameter.
    """

    def nasty_results():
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
    """`edit_json(path, change)` lets `change` edit a JSON file's content, and saves the file."""

    def edit_json(path, change):
        change(content := json.loads(Path(path).read_text(encoding="utf-8")))
        Path(path).write_text(json.dumps(content), encoding="utf-8")

    return edit_json


@pytest.fixture(scope="session")
def text_places():
    """`text_places(content)` yields the keys that lead to each string in nested JSON content.

    Only the first item of a list is visited.
    """

    def text_places(content, above=()):
        if isinstance(content, str):
            yield above
        elif isinstance(content, dict | list):
            for key in content if isinstance(content, dict) else range(len(content))[:1]:
                yield from text_places(content[key], (*above, key))

    return text_places


@pytest.fixture(scope="session")
def with_value():
    """`with_value(content, place, value)` returns a copy with `value` under the keys `place`."""

    def with_value(content, place, value):
        holder = edited = copy.deepcopy(content)
        for key in place[:-1]:
            holder = holder[key]
        holder[place[-1]] = value
        return edited

    return with_value


@pytest.fixture(scope="session")
def rewrite_record():
    """`rewrite_record(path, content)` writes a record with the right key and checksum.

    It returns whether the content is valid, and writes nothing if it is not.
    """

    def rewrite_record(path, content):
        try:
            stored = (Failure if content["status"] == "failed" else Record).model_validate(content)
        except ValidationError:
            return False
        path.write_text(stored.model_copy(update={"key": stored.spec.key()}).to_json())
        return True

    return rewrite_record
