"""Each option is declared once, and what the last release documented is still there."""

import inspect
import json
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

from osr_bench import Recipe
from osr_bench.cli import app
from osr_bench.core.options.declarations import Execution, Experiment, RunOptions
from osr_bench.core.options.flags import as_arguments, flags_of
from osr_bench.evaluation.definitions import METRICS
from osr_bench.results.labels import command

DOCUMENTED = json.loads(
    (Path(__file__).parents[1] / "fixtures/release-0.2.0/interface.json").read_text()
)


@pytest.fixture
def flags_in_help(cli):
    return lambda *words: set(
        re.findall(r"(?:^  |, |/ )(--[\w-]+)", cli(*words, "-h").stdout, re.M)
    )


def test_the_training_commands_take_the_same_options(flags_in_help):
    declared = {name for flag in flags_of(Experiment, Execution).values() for name in flag.names}
    assert declared <= flags_in_help("run") & flags_in_help("reproduce")
    assert declared - flags_in_help("select") == {"--seeds", "--seed", "--select", "--detach"}


def test_every_option_but_the_slurm_table_has_a_flag():
    fields = Experiment.model_fields.keys() | Execution.model_fields.keys()
    assert fields - flags_of(Experiment, Execution).keys() == {"slurm"}


def test_an_absent_flag_leaves_the_file_alone_and_a_given_one_overrides_it(
    inline_flags, records, cli
):
    Path("m.toml").write_text("method = 'mls'\ndataset = 'digits'\nfused = false\nfloat32 = true")
    cli("run", "--config", "m.toml", "--seed", "3", *inline_flags)
    (record,) = records()
    assert (record.spec.seed, record.spec.recipe.float32) == (3, True)
    assert "fused" not in record.hardware
    assert "on digits, seed 4" in cli("run", "--config", "m.toml", "--seeds", 4, "--dry-run").stdout


def test_the_repeat_command_shows_the_options_that_were_given(class_folders, records, cli):
    class_folders("pets")
    options = "--unknown fox --image-size 8 --skip-unreadable --preset smoke --backbone convnet"
    cli("run", "--method", "mls", "--dataset", "pets", *options.split(), "--executor", "inline")
    (record,) = records()
    repeat = command(record.spec, record.request)
    assert repeat.endswith(options)
    assert "Done: 1. To do: 0." in cli(*shlex.split(repeat)[1:], "--dry-run").stdout


def test_help_has_headings_and_cuts_off_no_description(cli):
    text = " ".join(cli("--help").stdout.split())
    assert "Train and evaluate: run" in text
    for registered in app.registered_commands:
        assert inspect.getdoc(registered.callback).partition("\n")[0] in text
    assert re.search(r"(?s)\nBackbone:\n.*--frozen.*\nWhere to run:", cli("run", "-h").stdout)
    for group in ("data", "methods", "cache"):
        assert "..." not in cli(group, "-h").stdout.partition("Commands:")[2]


def test_select_lists_its_own_options_under_a_heading_and_asks_for_one_metric(cli):
    sections = dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", cli("select", "-h").stdout, re.M))
    flags_under = {name: re.findall(r"^  (-[\w-]+)", text, re.M) for name, text in sections.items()}
    assert list(sections)[:2] == ["What to run", "How to choose"]
    choosing = ["--folds", "--metric", "--decision", "--accept", "--confidence", "--unknown-share"]
    assert flags_under["How to choose"] == choosing
    assert "--out" in flags_under["Results"]
    assert flags_under["Options"] == ["-h"]
    assert "--metric NAME" in sections["How to choose"]
    assert "`table`" not in sections["How to choose"]


@pytest.mark.parametrize("name", ["table", "compare", "select"])
def test_help_names_every_metric(cli, name):
    assert set(METRICS) <= set(re.findall(r"\w+", cli(name, "-h").stdout))


def test_every_documented_flag_name_argument_and_key_is_still_there(cli, flags_in_help):
    for words, documented in DOCUMENTED["flags"].items():
        assert set(documented) <= flags_in_help(*words.split())
    for name, arguments in DOCUMENTED["arguments"].items():
        documented_object = pkgutil.resolve_name(name)
        if arguments:
            assert [
                a for a in inspect.signature(documented_object).parameters if a in arguments
            ] == arguments
    for table, keys in DOCUMENTED["settings"].items():
        Path("m.toml").write_text("[slurm]\nno_key = 1" if table == "slurm" else "no_key = 1")
        choices = cli("run", "--config", "m.toml", code=2).stderr.partition("Choices: ")[2]
        assert set(keys) <= set(choices.strip(".\n").split(", "))
    assert set(DOCUMENTED["recipe_fields"]) - Recipe.model_fields.keys() == {"fused"}


def test_a_class_order_with_commas_and_quotes_survives_the_repeat_command():
    experiment = Experiment(class_order=["tench, Tinca", '5" nail', "goldfish"])
    flag, value = as_arguments(experiment, RunOptions)
    assert (flag, Experiment(class_order=value)) == ("--class-order", experiment)
