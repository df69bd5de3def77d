"""Rules of the source that import-linter cannot state."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import osr_bench

ROOT = Path(__file__).parents[1]


def test_no_two_classes_of_the_harness_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("osr_bench/**/*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert names["Job"] == 1
    assert not [name for name, count in names.items() if count > 1]


@pytest.mark.parametrize(
    "name", [name for name in osr_bench.__all__ if inspect.isfunction(getattr(osr_bench, name))]
)
def test_a_public_function_describes_its_arguments(name):
    function = getattr(osr_bench, name)
    listed = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    \**(\w+):", listed, re.M) == list(
        inspect.signature(function).parameters
    )


def test_no_test_imports_another_test_or_a_shared_helper():
    for path in ROOT.glob("tests/**/test_*.py"):
        imports = (
            n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.ImportFrom)
        )
        assert not [n.module for n in imports if n.level or n.module.startswith("tests")], path
