"""The values of options are read as people write them, and wrong values get a message."""

import json
from pathlib import Path

import pytest

from osr_bench.core.options.declarations import Experiment
from osr_bench.core.schema import parse
from osr_bench.errors import UsageError


@pytest.mark.parametrize("seeds", [1.5, None])
def test_seeds_of_a_wrong_type_are_refused(seeds):
    with pytest.raises(UsageError, match="write seeds as 3"):
        parse(Experiment, {"seeds": seeds}, "option")


def test_a_class_order_with_several_names_for_an_index_is_refused():
    Path("index.json").write_text(json.dumps({"0": ["n01", "tench"], "1": ["n02", "goldfish"]}))
    with pytest.raises(UsageError, match="one name for each index"):
        parse(Experiment, {"class_order": "index.json"}, "option")


def test_a_file_of_classes_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "classes.txt").write_text("wren\ntit\n")
    experiment = parse(Experiment, {"class_order": "~/classes.txt"}, "option")
    assert experiment.class_order == ("wren", "tit")
