import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osr_bench.data import copies, split
from osr_bench.dataset import Known, Part
from osr_bench.errors import UsageError


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=80))
def test_a_group_stays_in_one_part_and_every_class_keeps_a_sample(samples):
    y, groups = np.array(samples).T
    held = split.hold_out(y, 0.3, groups)
    assert not set(groups[held]) & set(groups[~held])
    assert set(y[~held]) == set(y)


def test_groups_of_one_size_give_the_share_of_each_class():
    y, groups = np.repeat([0, 1, 2], 70), np.arange(210) // 7
    assert np.bincount(y[split.hold_out(y, 0.2, groups)]).tolist() == [14, 14, 14]


def test_the_copies_in_a_large_part_are_found_once(tmp_path):
    x = np.tile(np.arange(copies.LARGE // 2, dtype=np.float32), 2)[:, None]
    part = Part.of(x, np.zeros(len(x), int))
    first = copies.with_cached_groups(part, tmp_path).group_numbers()
    assert np.array_equal(*np.split(first, 2))
    assert len(set(first)) == len(x) // 2
    unreadable = Part(part.digest, part.count, load=None)
    assert np.array_equal(copies.with_cached_groups(unreadable, tmp_path).group_numbers(), first)


def test_a_part_with_nothing_to_hold_out_is_refused():
    part = Part.of(np.array([[0], [0], [1], [1]], np.float32), np.array([0, 0, 1, 1]))
    _, validation = split.train_and_validation(Known(("a", "b"), (1,), part, part))
    with pytest.raises(UsageError, match="only one distinct sample or group"):
        validation.labels()


def test_classes_with_one_validation_sample_are_shared_between_the_halves():
    for_fit, others = split.halves(Part.of(np.eye(10, dtype=np.float32), np.arange(10)))
    assert (for_fit.sum(), others.sum()) == (5, 5)
