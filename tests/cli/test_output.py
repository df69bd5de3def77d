"""Whatever a plugin prints, standard output holds the results alone."""

import json
from pathlib import Path

import pytest

PRINTING_BODY = "print('at import')\ndef fit(self, *_): print('in fit')"


def test_prints_go_to_standard_error(inline_flags, late_dataset_code, method_file, cli):
    Path("late.py").write_text(f"print('data')\n{late_dataset_code}")
    Path("x.csv").write_text("0,1,2,3\n")
    method = method_file(PRINTING_BODY, score="print('in predict') or -inputs.logits.max(1)")
    done = cli("run", "--method", method, "--dataset", "late.py", *inline_flags, "--format", "json")
    assert json.loads(done.stdout)[0]["n"] == 1
    assert all(words in done.stderr for words in ("data", "at import", "in fit", "in predict"))
    assert len(json.loads(cli("predict", "Late/Mine", "x.csv", "--format", "json").stdout)) == 1


def test_writes_to_the_file_descriptor_go_to_standard_error(method_file, run_process):
    method = method_file("os.write(1, b'from C')\nos.system('echo from a child')")
    done = run_process("methods", "show", method)
    assert done.stdout.startswith("Mine (version 1")
    assert "from C" in done.stderr
    assert "from a child" in done.stderr


@pytest.mark.parametrize("words", [("run",), ("data", "list")])
def test_help_still_goes_to_standard_output(cli, words):
    assert cli(*words, "--help").stdout.startswith("Usage:")
