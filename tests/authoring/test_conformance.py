"""`methods check` passes every built-in method, and finds each kind of flaw."""

import pytest

import osr_bench
from osr_bench.core import registry


def marked_slow_unless_quick(name):
    quick = name in ("softmax", "openmax", "odin")
    return pytest.param(name, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize("name", list(map(marked_slow_unless_quick, registry.methods.names())))
def test_every_built_in_passes_and_explains_itself(name, cli):
    assert "save and load (images)" in cli("methods", "check", name).stdout
    shown = cli("methods", "show", name).stdout
    assert all(
        word in shown
        for word in (
            "Formula:",
            "Departures:",
            *registry.methods.load(name).cls.Params.model_fields,
        )
    )


@pytest.mark.parametrize(
    ("check", "flaw"),
    [
        ("score direction", {"score": "inputs.logits.max(1)"}),
        ("fit and predict", {"score": "-inputs.logits"}),
        ("fit and predict", {"score": "inputs.logits.max(1) * np.nan"}),
        ("batch independence", {"score": "inputs.logits.mean() - inputs.logits.max(1)"}),
        (
            "repeatability",
            {
                "body": "def fit(self, *_): self.c = np.random.default_rng().random()",
                "score": "self.c - inputs.logits.max(1)",
            },
        ),
        (
            "save and load",
            {
                "body": "_c = 0\ndef fit(self, *_): self._c = 1",
                "score": "self._c - inputs.logits.max(1)",
            },
        ),
        ("save and load", {"body": "def fit(self, *_): self.model = object()"}),
    ],
)
def test_each_flaw_fails_its_own_check(method_file, check, flaw):
    failed = [
        title for title, fault in osr_bench.check_method(method_file(**flaw)).items() if fault
    ]
    assert failed
    assert all(title.startswith(check) for title in failed)


@pytest.mark.parametrize(("sign", "passes"), [("+", True), ("-", False)])
def test_the_error_of_a_decoder_that_draws_only_grey_has_a_direction(method_file, sign, passes):
    error = "np.abs(inputs.x - 127.5).reshape(len(inputs.x), -1).sum(1)"
    outcomes = osr_bench.check_method(method_file(score=sign + error))
    assert (outcomes["score direction (images)"] is None) == passes


@pytest.mark.slow
def test_a_fault_that_only_a_real_preset_shows_is_found(network_file):
    loss = "F.cross_entropy(logits, y) / (1 // (self.task.preset != 'paper' or x.ndim == 2))"
    failed = [
        title for title, fault in osr_bench.check_method(network_file(loss=loss)).items() if fault
    ]
    assert failed == [f"the paper preset's recipe ({kind} images)" for kind in ("colour", "grey")]


def test_a_check_does_not_ask_for_a_compiler_that_it_would_not_use(capsys):
    osr_bench.check_method("softmax")
    assert "Install gcc" not in capsys.readouterr().err
