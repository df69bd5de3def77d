"""The kernels are compiled once for a machine, and only the user's own sound copy is used again."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from osr_bench.storage.private_code import CODE_FILE, read_code, store_code
from osr_bench.training.kernels import compiler, library

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kernels need Linux")

# This compiler logs each build, and writes a text in place of a library.
FAKE_COMPILER = """#!/bin/sh
[ "$1" = --version ] && exec cat version
for output; do :; done
echo build >> builds
printf library > "$output"
"""
CPUINFO = "processor : 0\nmodel name : Zen\ncpu MHz : 3000\nflags : avx avx2\n\nprocessor : 1\n"


@pytest.fixture
def builds(monkeypatch):
    """Make up a machine. `builds()` asks for the library, and returns the builds so far."""
    Path("cc").write_text(FAKE_COMPILER)
    Path("cc").chmod(0o700)
    Path("version").write_text("cc 12")
    Path("cpuinfo").write_text(CPUINFO)
    monkeypatch.setenv("CC", "./cc")
    monkeypatch.setattr(compiler, "CPUINFO", Path("cpuinfo"))
    monkeypatch.setattr(compiler, "SOURCES", Path(shutil.copytree(compiler.SOURCES, "sources")))

    def count():
        assert compiler.shared_library() == b"library"
        return len(Path("builds").read_text().split())

    return count


def only_folder():
    (folder,) = Path("cache/kernels").iterdir()
    return folder


def replace_in(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


CHANGES = {
    "source": lambda patch: replace_in("sources/winograd.c", "Lavin", "Gray"),
    "header": lambda patch: replace_in("sources/vectors.h", "LANES 8", "LANES 4"),
    "flags": lambda patch: patch.setattr(compiler, "FLAGS", ("-O3",)),
    "options": lambda patch: patch.setenv("CC", "./cc -mno-avx"),
    "version": lambda patch: replace_in("version", "12", "13"),
    "features": lambda patch: replace_in("cpuinfo", " avx2", ""),
    "model": lambda patch: replace_in("cpuinfo", "Zen", "Xeon"),
    "C library": lambda patch: patch.setattr("platform.libc_ver", lambda: ("glibc", "1.0")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_machine_that_differs_gets_its_own_library(builds, change, monkeypatch):
    assert (builds(), builds()) == (1, 1)
    CHANGES[change](monkeypatch)
    assert (builds(), builds()) == (2, 2)
    assert len(list(Path("cache/kernels").iterdir())) == 2


def test_the_clock_rate_makes_no_other_machine(builds):
    builds()
    replace_in("cpuinfo", "3000", "1500")
    assert builds() == 1


def test_nothing_is_kept_for_a_processor_with_unknown_features(builds):
    replace_in("cpuinfo", "flags", "other")
    assert (builds(), builds(), Path("cache").exists()) == (1, 2, False)


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-1], lambda content: b"", lambda content: content[:-1] + b"!"],
    ids=["cut", "emptied", "changed"],
)
def test_a_damaged_library_is_compiled_again(builds, damage):
    builds()
    path = only_folder() / CODE_FILE
    path.write_bytes(damage(path.read_bytes()))
    assert (builds(), builds()) == (2, 2)


def test_a_folder_that_others_could_write_to_is_replaced(builds):
    builds()
    store_code(only_folder(), b"planted", label="")
    only_folder().chmod(0o770)
    assert (builds(), builds()) == (2, 2)


def test_another_users_code_is_not_read(monkeypatch):
    store_code(Path("key"), b"theirs", label="")
    assert read_code(Path("key")) == b"theirs"
    other_user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user)
    assert read_code(Path("key")) is None


def test_a_linked_or_renamed_folder_is_not_read():
    store_code(Path("elsewhere/key"), b"code", label="")
    Path("key").symlink_to("elsewhere/key")
    assert read_code(Path("key")) is None
    assert read_code(Path("elsewhere/key").rename("other-key")) is None


def test_a_cache_that_cannot_be_written_costs_only_time(builds):
    Path("cache").write_text("a file, in which even root can make no folder")
    assert (builds(), builds()) == (1, 2)


def test_starts_at_the_same_time_all_get_a_whole_library(builds):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: builds(), range(16)))
    assert builds() == builds()


def test_the_cache_commands_list_and_clean_the_library(builds, cli):
    builds()
    assert "CPU kernels for Zen" in cli("cache", "list").stdout
    os.utime(only_folder(), (0, 0))
    builds()
    assert "in 0 entries" in cli("cache", "clean", "--older-than", 1).stdout
    assert "in 1 entries" in cli("cache", "clean", "--kind", "kernels").stdout
    assert builds() == 2


@pytest.mark.slow
def test_a_library_from_the_cache_runs_and_outlives_the_cache(monkeypatch):
    try:
        compiler.shared_library()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs a C compiler with OpenMP")
    monkeypatch.setattr(compiler, "_compile", None)
    loaded = library.load.__wrapped__()
    # No file of the cache is mapped, so the cache may lie on a file system that is mounted noexec.
    assert str(Path("cache").absolute()) not in Path("/proc/self/maps").read_text()
    shutil.rmtree("cache")
    assert loaded.lanes() in (4, 8, 16)
