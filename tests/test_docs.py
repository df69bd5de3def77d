"""The documentation is up to date, and its examples run."""

import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from osr_bench.core import registry
from osr_bench.planning import matrix
from osr_bench.training.presets import TRAINING_VERSION
from tools.generate import PAGES, filled

ROOT = Path(__file__).parents[1]

# The examples on these pages need no worker processes.
PAGES_ON_RESULTS = "results", "operating-points", "tables", "choosing", "bundles", "shift"
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@for_each_page
def test_generated_tables_have_not_drifted_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert filled(text) == text, "run `make docs`"
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))


@pytest.mark.parametrize(
    "name",
    [
        "tutorial",
        "plugins",
        *PAGES_ON_RESULTS,
        "running",
        "aosr",
        "own-models",
        "own-outputs",
        "pytorch-ood",
    ],
)
@pytest.mark.slow
def test_the_examples_run(name, cli):
    """A block that opens with a file's name is saved; other Python and shell blocks are run."""
    examples = code_blocks(ROOT / f"docs/{name}.md")
    assert examples
    for language, text in examples:
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif language == "toml":
            Path("part.toml").write_text(text)
            assert matrix.build("part.toml").execution.executor == "slurm"
        else:
            for line in text.splitlines():
                words = shlex.split(line, comments=True)[1:]
                if name in PAGES_ON_RESULTS and words[0] in ("run", "select"):
                    words += ["--executor", "inline"]
                assert cli(*words).stdout


def test_the_data_set_description_runs(class_folders, run):
    class_folders("birds", ("tit", "wren", "heron"))
    class_folders("backgrounds", ("a",), first=50)
    Path("birds.toml").write_text(code_blocks(ROOT / "docs/own-data.md")[0][1], encoding="utf-8")
    assert set(run("softmax", "birds.toml").unknown) == {"waders", "clutter"}


def test_every_method_has_reference_results_of_a_version_that_it_still_loads(records):
    committed = records(ROOT / "results/reference")
    assert {record.spec.method for record in committed} == set(registry.methods.names())
    for record in committed:
        cls = registry.methods.load(record.spec.method).cls
        assert record.spec.version in (cls.version, *cls.compatible_versions)


def test_the_main_jobs_results_are_those_of_the_present_versions(records):
    committed = records(ROOT / "results/main")
    assert Counter(record.spec.dataset.name for record in committed) == {"cifar10": 9, "mnist": 5}
    for record in committed:
        cls = registry.methods.load(record.spec.method).cls
        assert (record.spec.version, record.spec.training_version) == (
            cls.version,
            TRAINING_VERSION,
        )
        defaults = cls.Params().model_dump(mode="json", include=set(record.spec.params))
        assert record.spec.params == defaults
