"""The documentation is up to date, and its examples run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import hmean
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from osr_bench.core import registry
from osr_bench.planning import matrix
from osr_bench.planning.paper import AOSR_BETA
from osr_bench.training.presets import TRAINING_VERSION
from tools.generate import PAGES, filled
from tools.reproduction_tables import DENSENET_FIGURES, cgdl_authors_f1
from tools.score_tables import means_on_folds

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


def test_the_readmes_post_hoc_results_are_those_of_the_present_versions(records):
    for dataset, beta in AOSR_BETA.items():
        committed = records(ROOT / "results/reference" / dataset)
        for label in ("softmax", "openmax", "aosr", f"aosr (beta={beta})"):
            specs = [record.spec for record in committed if record.label == label]
            assert sorted(spec.seed for spec in specs) == [0, 1, 2, 3, 4]
            cls = registry.methods.load(specs[0].method).cls
            versions = {(spec.version, spec.training_version) for spec in specs}
            assert versions == {(cls.version, TRAINING_VERSION)}
            params = cls.Params(beta=beta) if "beta" in label else cls.Params()
            for spec in specs:
                assert spec.params == params.model_dump(mode="json", include=set(spec.params))


def test_reproduce_takes_the_beta_that_the_committed_folds_chose():
    for dataset, beta in AOSR_BETA.items():
        means = means_on_folds(dataset)
        assert max(means, key=means.get) == beta


def test_the_densenets_records_are_within_a_hundredth_of_the_published_aurocs(records):
    by_method = {record.spec.method: record for record in records(ROOT / "results/densenet")}
    for method in ("softmax", "odin"):
        for name, published in DENSENET_FIGURES["auroc", method].items():
            ours = by_method[method].cells[name].metrics["auroc"]
            assert ours == pytest.approx(published, abs=0.01)


def test_cgdls_own_f1_is_the_harmonic_mean_of_macro_precision_and_macro_recall():
    truth, predicted = np.random.default_rng(0).integers(3, size=(2, 100_000))
    predicted[:50_000] = np.minimum(truth[:50_000], 1)
    precision, recall, _, _ = precision_recall_fscore_support(truth, predicted, average="macro")
    expected = hmean([precision, recall])
    assert cgdl_authors_f1(confusion_matrix(truth, predicted)) == pytest.approx(expected, abs=1e-4)
