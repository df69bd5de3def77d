"""`--known-share` draws the known classes by the seed, as TEXTOIR does, for any labelled data."""

import shlex

import numpy as np
import pytest

import osr_bench
from osr_bench import UsageError
from osr_bench.core.options.declarations import Experiment
from osr_bench.data import known_share
from osr_bench.data.spec import DataRequest
from osr_bench.results.labels import command
from osr_bench_datasets.intents import classes_of


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("banking77", 19, {"pending_top_up", "why_verify_identity"}),
        ("clinc150", 38, {"spelling", "jump_start"}),
        ("stackoverflow", 5, {"visual-studio", "apache"}),
    ],
)
def test_seed_0_draws_textoirs_classes(name, count, first):
    request = DataRequest(reference=name, known_share=0.25)
    known = set(classes_of(name)) - set(known_share.undrawn(classes_of(name), request))
    assert len(known) == count and first <= known


def test_shares_are_read_as_people_write_them():
    assert Experiment(known_share="50%, .25,0.5").known_share == (0.25, 0.5)
    assert Experiment(known_share=0.75).known_share == (0.75,)
    for wrong in ("25", "1", "0", "0,25"):
        with pytest.raises(ValueError, match="write shares"):
            Experiment(known_share=wrong)


def test_seeds_pool_and_shares_make_columns(run, records, cli):
    frame = run("mls", "digits", known_share="0.4,0.7", seeds="0-1")
    assert set(frame.known_share) == {0.4, 0.7} and set(frame.unknown) == {"other-classes"}
    by_draw = {(r.spec.dataset.known_share, r.spec.seed): r for r in records()}
    assert len({record.spec.dataset.classes for record in by_draw.values()}) == 4

    title, _, header, _, row, *_ = osr_bench.table().splitlines()
    assert "digits, smoke preset" in title
    titles = [cell.strip() for cell in header.strip("|").split("|")]
    assert titles == ["method", "40% known", "70% known", "accepted", "accuracy", "n"]
    assert row.count("±") == 2 and row.split("|")[-2].strip() == "2"

    record = by_draw[0.7, 1]
    repeat = shlex.split(command(record.spec, record.request, record.columns))[1:]
    assert "Nothing to do" in cli(*repeat).stderr


def test_a_users_unknown_marks_and_test_only_classes_are_never_drawn(run, records, cells):
    labels = np.array(list("abcdef") * 40 + ["ood"] * 10 + ["late"] * 10)
    split = np.where(np.arange(260) < 180, "train", "test")
    x = np.random.RandomState(0).normal(size=(260, 3))
    np.savez("own.npz", x=x, y=labels, split=split)
    run("mls", "own.npz", known_share=0.5, seeds="0-1")
    for record in records():
        drawn = np.random.RandomState(record.spec.seed).permutation(6)[:3]
        assert record.spec.dataset.classes == tuple("abcdef"[index] for index in sorted(drawn))
        assert record.cells["other-classes"].count == 3 * 10 + 20
    assert [cell["n"] for cell in cells()] == [2]


def test_class_seed_gives_every_run_one_draw(run, records, cells):
    run("mls", "digits", known_share=0.5, class_seed=3, seeds="0-1")
    run("mls", "digits", known_share=0.5, seeds=3)
    assert len({record.spec.dataset.classes for record in records()}) == 1
    assert [cell["n"] for cell in cells()] == [1, 2]  # A fixed draw is not pooled with the others.


def test_a_share_must_leave_known_and_unknown_classes(run):
    with pytest.raises(UsageError, match="At least two must be known"):
        run("mls", "digits", known_share=0.1)
    with pytest.raises(UsageError, match=r"banking77 has no unknown set.*--known-share"):
        run("mls", "banking77")
