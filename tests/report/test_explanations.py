"""A table explains its words, and says when its methods accept different shares."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import osr_bench

ROOT = Path(__file__).parents[2]

TUTORIAL = ROOT / "results/tutorial"
UNEQUAL_SHARES_NOTE = "The methods accept different shares of the known samples"


def explained_words(text):
    return re.findall(r"\b(Native|Accepted|Floor): ", text)


@pytest.mark.parametrize("format", ["rich", "markdown"])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ["Native", "Accepted", "Floor"]),
        ({"details": True}, ["Native", "Accepted", "Floor"]),
        ({"accept": 0.9}, ["Accepted", "Floor"]),
        ({"metric": "unknown_recall"}, ["Native", "Accepted"]),
        ({"metric": "floor"}, ["Floor"]),
        ({"metric": "auroc"}, []),
    ],
)
def test_only_the_words_that_a_table_shows_are_explained(format, options, words):
    assert explained_words(osr_bench.table(TUTORIAL, format=format, **options)) == words


def test_the_first_tables_glossary_and_note_take_two_lines_each(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("table", "--results", TUTORIAL).stdout.split("\n\n")[-1].splitlines()
    assert len(lines) == 4
    assert lines[2].startswith(f"{UNEQUAL_SHARES_NOTE}, from 89% to 99%.")
    assert "--accept 0.95" in lines[3]


def test_a_latex_caption_has_neither_the_glossary_nor_the_note():
    text = osr_bench.table(TUTORIAL, format="latex")
    assert not explained_words(text)
    assert [line[0] for line in text.splitlines() if UNEQUAL_SHARES_NOTE in line] == ["%"]


@pytest.mark.parametrize("options", [{"accept": 0.95}, {"metric": "auroc"}, {"method": "aosr"}])
def test_the_note_needs_two_native_decisions(options):
    assert UNEQUAL_SHARES_NOTE not in osr_bench.table(TUTORIAL, **options)


@pytest.mark.parametrize(
    ("rejected", "validation", "has_note"), [(2, 60, False), (9, 60, True), (9, 0, False)]
)
def test_the_note_needs_a_clear_gap_and_validation_samples(
    made_up_records, rejected, validation, has_note
):
    positions = np.arange(190 + validation) - validation  # The 90 known test samples start at 0.
    for method, count in (("lenient", 1), ("strict", rejected)):
        reject = (positions >= 0) & (positions < count)
        made_up_records(method, 1, seeds=1, validation=validation, reject=reject)
    assert (UNEQUAL_SHARES_NOTE in osr_bench.table()) == has_note


@pytest.mark.parametrize("folder", [(), ("--results", "my results")])
def test_the_command_that_run_names_shows_both_methods_at_one_rate(inline_flags, cli, folder):
    grid = "--method", "softmax", "--set", "softmax.threshold=0.51,0.99"
    printed = cli("run", *grid, "--dataset", "moons", *inline_flags, *folder).stdout
    (command,) = re.findall(r"run: osr-bench (.+)", printed)
    again = cli(*shlex.split(command)).stdout
    assert "calibrated decision at 95%" in again
    assert again.count("softmax (threshold=") == 2
    assert UNEQUAL_SHARES_NOTE not in again
