"""No field of a model card or of a record runs a Python file without the user's consent."""

import json
from contextlib import suppress
from pathlib import Path

import pytest

import osr_bench
from osr_bench.planning import matrix, plan
from osr_bench.results import record as records

CODE_THAT_LEAVES_A_MARK = "open('ran', 'w').close()\ndef make(): pass\n"


@pytest.mark.parametrize("own_network", [False, True])
@pytest.mark.parametrize("has_design", [False, True])
def test_no_text_of_a_card_runs_a_file(
    edit_json, run, text_places, with_value, own_network, has_design
):
    run("mls")
    osr_bench.export_model("moons/mls", "model")
    if has_design:
        run("mls", backbone="mlp", checkpoint="model/network.safetensors", results="other")
        osr_bench.export_model("moons/mls", "other-model", "other")
    folder = Path("other-model" if has_design else "model")
    (folder / "backbone").mkdir()
    for name in ("extra.py", "method.py", "backbone/extra.py"):
        (folder / name).write_text(CODE_THAT_LEAVES_A_MARK)
    edit_json(folder / "model.json", lambda card: card["spec"].update(own_network=own_network))
    card, refusals = json.loads((folder / "model.json").read_text()), []
    for number, place in enumerate(text_places(card)):
        edited = with_value(card, place, f"{folder}/extra.py:make")
        (folder / "model.json").write_text(json.dumps(edited))
        with suppress(osr_bench.UsageError):
            osr_bench.export_model(folder, f"copy-{number}")
        try:
            osr_bench.load_model(folder, device="cpu")
        except osr_bench.UsageError as error:
            refusals.append(str(error))
        assert not Path("ran").exists(), place
    assert any("--trust-code" in refusal for refusal in refusals)


def test_a_file_that_has_run_before_still_needs_trust(method_file, run):
    run(method_file())
    osr_bench.export_model("moons/Mine", "model")
    osr_bench.load_model("model", trust_code=True)
    with pytest.raises(osr_bench.UsageError, match="--trust-code"):
        osr_bench.load_model("model")


def test_no_text_of_a_record_makes_its_repetition_run_a_file(
    rewrite_record, run, text_places, with_value
):
    path = Path(run("mls").path[0])
    content = json.loads(path.read_text())
    Path("extra.py").write_text(CODE_THAT_LEAVES_A_MARK)
    texts = [place for place in text_places(content) if place[0] in ("spec", "request")]
    for place in [*texts, ("request", "backbone"), ("request", "auxiliary")]:
        if rewrite_record(path, with_value(content, place, "extra.py:make")):
            with suppress(osr_bench.OsrBenchError):
                osr_bench.run(record=path, executor="inline", device="cpu", results="again")
            assert not Path("ran").exists(), place


def test_a_record_of_a_users_file_repeats_if_the_user_names_or_trusts_the_file(
    inline_flags, method_file, run, cli
):
    path = Path(run(reference := method_file()).path[0])
    words = "run", "--from", path, "--dry-run", *inline_flags[2:]
    assert "--trust-code" in cli(*words, code=2).stderr
    assert "Done: 1." in cli(*words, "--method", reference).stdout
    defaults = matrix.build()
    (job,) = plan.make([defaults.experiment], defaults.execution, record=path, trust_code=True).jobs
    assert job.key == records.read(path).key
