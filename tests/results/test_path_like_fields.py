"""A text in a record that looks like a path gives a message at worst, and names no file."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import osr_bench

PATH_LIKE = "../../../a/b"


@pytest.fixture(scope="module")
def edited_records(text_places, with_value):
    def edited_records(content):
        """Yield the record with each text replaced, in one place and in all of its places."""
        texts = set()
        for place in text_places(content):
            yield with_value(content, place, PATH_LIKE)
            text = content
            for key in place:
                text = text[key]
            texts.add(json.dumps(text))
        serialised = json.dumps(content)
        for text in sorted(text for text in texts if serialised.count(text) > 1):
            yield json.loads(serialised.replace(text, json.dumps(PATH_LIKE)))

    return edited_records


def test_a_slash_in_the_name_of_the_predictions_is_reported(edit_json, run):
    path = Path(run("mls").path[0])
    edit_json(path, lambda record: record.update(predictions="a/b"))
    ((fault,),) = osr_bench.verify().values()
    assert "is damaged: predictions = 'a/b'" in fault


@pytest.mark.slow
def test_no_command_crashes_or_writes_elsewhere(rewrite_record, run, edited_records, monkeypatch):
    Path("x/y/z").mkdir(parents=True)
    monkeypatch.chdir("x/y/z")
    # The manual's pages would take most of the time.
    monkeypatch.setattr("osr_bench.report.site.manual.pages", dict)
    path = Path(run("mls").path[0])
    numbers = count()
    commands = [
        osr_bench.verify,
        lambda: osr_bench.table(format="latex", published=True),
        lambda: osr_bench.load_results("results/local"),
        lambda: osr_bench.leaderboard("site", images=True),
        lambda: osr_bench.compare("mls", "mls"),
        lambda: osr_bench.export_model(path, f"model-{next(numbers)}"),
        lambda: osr_bench.per_class(path),
        lambda: osr_bench.load_model(path, device="cpu"),
    ]
    for content in edited_records(json.loads(path.read_text())):
        if "status" in content and rewrite_record(path, content):
            for command in commands:
                with suppress(osr_bench.OsrBenchError):
                    command()
    assert not [entry for entry in Path("../../..").rglob("a") if entry.is_dir()]
