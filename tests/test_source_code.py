"""An edited method never meets what its earlier code made."""

import sys
from pathlib import Path

import pytest

import osr_bench
from osr_bench import registry, source_code
from tests.helpers import cells, network_file, records, run

LOSS = "from torch.nn.functional import cross_entropy\ndef loss(*a): return {}cross_entropy(*a)\n"


@pytest.fixture
def restart(monkeypatch):
    """Installs `lab.method:Mine` as `mine`. Call it to forget the modules, as a new process has."""
    for name in ("lab-1", "other-1"):
        Path(f"site/{name}.dist-info").mkdir(parents=True)
        Path(f"site/{name}.dist-info/METADATA").write_text(f"Name: {name[:-2]}\nVersion: 1\n")
    entry = "[osr_bench.methods]\nmine = lab.method:Mine\n"
    Path("site/lab-1.dist-info/entry_points.txt").write_text(entry)
    Path("site/lab").mkdir()
    Path("site/lab/__init__.py").touch()
    monkeypatch.syspath_prepend(Path("site").absolute())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        registry._entry_points.cache_clear()
        for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
            del sys.modules[name]

    forget()
    yield forget
    forget()


def in_its_file(sign):
    network_file("site/lab/method.py", loss=f"{sign}F.cross_entropy(logits, y)")


def in_a_sibling(sign):
    Path("site/lab/losses.py").write_text(LOSS.format(sign))
    network_file("site/lab/method.py", loss="losses.loss(logits, y)", head="from . import losses")


def in_a_base_class(sign):
    network_file("site/lab/base.py", "Base", f"{sign}F.cross_entropy(logits, y)")
    Path("site/lab/method.py").write_text("from lab.base import Base\nclass Mine(Base): pass\n")


@pytest.mark.parametrize("write", [in_its_file, in_a_sibling, in_a_base_class])
def test_a_flipped_loss_trains_a_new_network(write, restart, capsys):
    write("+"), run("mine")
    (first,) = cells()
    write("-"), restart()
    run("mine", results="new")
    assert cells("new")[0]["accuracy"] <= 0.5 < 0.9 < first["accuracy"]
    run("mine")
    assert "The code of mine has changed" in capsys.readouterr().err
    assert cells() == [first]
    run("mine", force=True)
    assert cells() == cells("new")
    assert records()[0].source_hash == records("new")[0].source_hash


def test_code_that_changed_after_its_import_does_not_run_under_the_new_hash(restart):
    in_a_sibling("+"), run("mine")
    in_a_sibling("-")
    with pytest.raises(osr_bench.RunFailed):
        run("mine", results="new")
    assert "Restart Python" in cells("new")[0]["reason"]


def test_the_hash_follows_imports_within_the_project_alone(restart):
    lazy = "def later():\n    import lab.deep.helper, library"
    network_file("site/lab/method.py", head=lazy)
    Path("site/lab/deep").mkdir()
    files = {"lab/deep/helper": True, "lab/losses": True, "lab/unused": False, "library": False}
    Path("site/lab/deep/helper.py").write_text("from ..losses import loss\n")
    cls = registry.methods.load("mine").cls
    for name, counts in files.items():
        before = source_code.full_hash(cls)
        with Path(f"site/{name}.py").open("a") as file:
            file.write("x = 1\n")
        assert (source_code.full_hash(cls) != before) == counts


def test_a_loose_file_keeps_its_key_when_a_module_beside_it_changes():
    reference = network_file(head="def later():\n    import beside")
    cls = registry.methods.load(reference).cls
    own = source_code.own_hash(cls)
    assert source_code.full_hash(cls) == own
    Path("beside.py").write_text("x = 1")
    assert source_code.full_hash(cls) != source_code.own_hash(cls) == own
