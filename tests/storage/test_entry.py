"""An entry on disk is always complete, and a reader notices any damage to its files."""

from pathlib import Path

import numpy as np
import pytest

from osr_bench.core.files import file_digest
from osr_bench.storage.cache_entry import CacheEntry
from osr_bench.storage.entry import Damaged, Entry
from osr_bench.storage.writer import EntryWriter


def test_every_changed_byte_of_a_file_is_noticed():
    writer = EntryWriter(manifest := Path("outputs.json"))
    writer.add("logits", [np.arange(4.0), np.arange(4.0, 6)])
    writer.finish({})
    path = Entry.open(manifest).file("logits")
    assert np.load(path).tolist() == list(range(6))
    content = path.read_bytes()
    for position in range(len(content)):
        path.write_bytes(
            content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]
        )
        with pytest.raises(Damaged):
            Entry.open(manifest)["logits"]


def test_rows_may_be_written_in_any_order():
    values, writer = np.arange(12, dtype="f4").reshape(6, 2), EntryWriter(Path("outputs.json"))
    with writer.adding_rows(6) as out:
        for rows in (np.array([4, 5, 0]), np.array([2, 1, 3])):
            out.put(rows, {"logits": values[rows], "first": values[rows, 0]})
    arrays = Entry(writer.path, writer.finish({})).arrays()
    assert list(arrays) == ["logits", "first"]
    np.testing.assert_array_equal(arrays["logits"], values)
    np.testing.assert_array_equal(arrays["first"], values[:, 0])


def test_an_entry_stays_whole_until_its_replacement_is_finished():
    path = Path("entry/checkpoint.json")
    first, second = EntryWriter(path), EntryWriter(path)
    first.add_bytes("state", b"first", ".bin")
    first.replace({})
    second.add_bytes("state", b"second", ".bin")
    assert Entry.open(path).file("state").read_bytes() == b"first"
    second.replace({})
    assert [file.read_bytes() for file in path.parent.glob("*.bin")] == [b"second"]


def test_two_writers_of_one_entry_leave_it_whole():
    path = Path("entry/method.json")
    first, second = EntryWriter(path), EntryWriter(path)
    first.add_bytes("state", b"first", ".bin")
    second.add_bytes("state", b"second", ".bin")
    first.replace({})
    second.replace({})
    assert Entry.open(path).file("state").read_bytes() == b"second"


@pytest.mark.parametrize("moment", ["before the hash", "after the hash"])
def test_a_reader_keeps_an_entry_that_is_replaced_under_it(moment, monkeypatch, capsys):
    path = Path("entry/method.json")

    def write(version):
        writer = EntryWriter(path)
        for name in ("state", "weights"):
            writer.add_bytes(name, name.encode() + version, ".bin")
        writer.replace({})

    pending = [b" 2"]

    def digest_while_replacing(file):
        digest = file_digest(file) if moment == "after the hash" else None
        if pending:
            write(pending.pop())
        return digest or file_digest(file)

    write(b" 1")
    monkeypatch.setattr("osr_bench.storage.entry.file_digest", digest_while_replacing)
    assert CacheEntry.find(path).file("state").read_bytes() == b"state 2"
    assert "damaged" not in capsys.readouterr().err
