"""An edited method never reuses the networks or results of its earlier code."""

import importlib
import sys
import time
from pathlib import Path

import pytest

import osr_bench
from osr_bench.backbones import sources
from osr_bench.core import registry, source_code
from osr_bench.core.source_code import syntax

LOSS_MODULE = (
    "from torch.nn.functional import cross_entropy\ndef loss(*a): return {}cross_entropy(*a)\n"
)


@pytest.fixture
def restart(monkeypatch):
    """Install `lab.method:Mine` as `mine`, and yield a function that unloads the `lab` modules."""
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


def loss_in_its_file(network_file, sign):
    network_file("site/lab/method.py", loss=f"{sign}F.cross_entropy(logits, y)")


def loss_in_a_sibling(network_file, sign):
    Path("site/lab/losses.py").write_text(LOSS_MODULE.format(sign))
    network_file("site/lab/method.py", loss="losses.loss(logits, y)", head="from . import losses")


def loss_in_a_base_class(network_file, sign):
    network_file("site/lab/base.py", "Base", f"{sign}F.cross_entropy(logits, y)")
    Path("site/lab/method.py").write_text("from lab.base import Base\nclass Mine(Base): pass\n")


@pytest.mark.parametrize(
    "write_method", [loss_in_its_file, loss_in_a_sibling, loss_in_a_base_class]
)
def test_a_flipped_loss_makes_the_run_again_on_a_new_network(
    cells, network_file, run, write_method, restart
):
    write_method(network_file, "+")
    assert run("mine").accuracy[0] > 0.9
    write_method(network_file, "-")
    restart()
    assert run("mine").accuracy[0] <= 0.5
    assert [cell["n"] for cell in cells()] == [1, 1]


def test_comments_docstrings_and_layout_leave_a_run_finished(
    cached_networks, network_file, records, run, restart, capsys
):
    loss_in_a_sibling(network_file, "+")
    run("mine")
    trained = cached_networks()
    path = Path("site/lab/losses.py")
    described = path.read_text().replace(": return", ':\n    """The loss."""\n\n    return')
    path.write_text(f'"""Losses."""\n# A comment.\n{described}')
    capsys.readouterr()
    run("mine")
    assert "Nothing to do" in capsys.readouterr().err
    assert (len(records()), cached_networks()) == (1, trained)


def test_code_that_changed_after_its_import_is_refused_until_it_is_reloaded(
    network_file, run, restart
):
    loss_in_a_sibling(network_file, "+")
    run("mine")
    loss_in_a_sibling(network_file, "-")
    with pytest.raises(osr_bench.OsrBenchError, match=r"losses\.py has changed.*Restart Python"):
        run("mine")
    importlib.reload(sys.modules["lab.losses"])
    assert run("mine").accuracy[0] <= 0.5


def test_an_edit_between_the_import_and_the_first_run_is_noticed(
    network_file, run, restart, monkeypatch
):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    loss_in_a_sibling(network_file, "+")
    importlib.import_module("lab.method")
    time.sleep(0.05)
    loss_in_a_sibling(network_file, "-")
    with pytest.raises(osr_bench.OsrBenchError, match="Restart Python"):
        run("mine")


@pytest.mark.parametrize(
    "statement",
    [
        "import lab.deep.helper, library",
        "from .deep import helper",
        "from lab.deep import *",
        "importlib.import_module('lab.deep.helper')",
        "importlib.import_module(f'lab.deep.{name}')",
        "import_module('.deep.' + name, __package__)",
    ],
)
def test_the_hash_follows_imports_within_the_project_alone(network_file, restart, statement):
    network_file("site/lab/method.py", head=f"if False:\n    {statement}")
    Path("site/lab/deep").mkdir()
    files = {"lab/deep/helper": True, "lab/losses": True, "lab/unused": False, "library": False}
    Path("site/lab/deep/helper.py").write_text("from ..losses import loss\n")
    cls = registry.methods.load("mine").cls
    for name, counts in files.items():
        before = source_code.hash_of(cls)
        with Path(f"site/{name}.py").open("a") as file:
            file.write("x = 1\n")
        assert (source_code.hash_of(cls) != before) == counts


EVERY_KIND_OF_SYNTAX = r"""
import a.b as c
from . import d
@wrap(1, *rest, key=u"é", **more)
class A(B, metaclass=C):
    x: int = 0x10
    async def f(self, p, /, q=None, *, r, s=1e-3j) -> "T":
        try:
            yield {**p, None: [i async for i in q if not i][::-1]}, b"", ...
        except* (E, F) as error:
            raise G from error
        with p as t, q:
            del t.u
        match lambda: (y := 1 < 2 <= 3):
            case {"k": [1, *_]} | A(x=None) if y:
                return f"{p!r:>{q}} and " "{text}" f"{r=:.2f}{s:}" f""
"""


def test_the_hash_is_the_same_on_every_version_of_python():
    assert syntax.meaning(EVERY_KIND_OF_SYNTAX.encode()) == "e5fdcc22158116a7eaa5482c"


def test_code_that_differs_at_all_has_another_hash():
    values = "0", "0.0", "False", "None", "''", "'0'", "b'0'", "[]", "()", "f'{a}'", "f'{a!r}'"
    values += "f'{a:1}'", "{**a}", "{None: a}", "a[1:]", "a[:1]", "lambda *, a, b=1: 0"
    values += ("lambda *, a=1, b: 0",)
    assert len({syntax.meaning(f"x = {value}".encode()) for value in values}) == len(values)


def test_a_model_in_the_cache_refuses_edited_code_and_an_export_follows_the_version(
    method_file, run, restart
):
    method_file(file="site/lab/method.py")
    run("mine")
    osr_bench.export_model("moons/mine", "model")
    method_file("unused = 1", file="site/lab/method.py")
    restart()
    with pytest.raises(osr_bench.UsageError, match="has changed since this model was fitted"):
        osr_bench.load_model("moons/mine")
    osr_bench.load_model("model")
    run("mine")
    osr_bench.load_model("moons/mine")  # the name now means the later run
    method_file("version = 2", file="site/lab/method.py")
    restart()
    with pytest.raises(osr_bench.UsageError, match="has changed since this model was fitted"):
        osr_bench.load_model("model")


def test_an_edited_packaged_backbone_has_another_hash(restart):
    with Path("site/lab-1.dist-info/entry_points.txt").open("a") as file:
        file.write("[osr_bench.backbones]\nlab = lab.nets:Lab\n")
    hashes = set()
    for width in (1, 2):
        Path("site/lab/nets.py").write_text(
            "from osr_bench.backbone import Backbone\n"
            f"class Lab(Backbone):\n    def build(self, *_): return {width}\n"
        )
        restart()
        hashes.add(sources.find("lab").digest({}))
    assert len(hashes) == 2
