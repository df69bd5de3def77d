"""Sets that do not fit in memory are streamed. These tests make the memory limit small."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from osr_bench import UsageError
from osr_bench.core import parallel
from osr_bench.data import image_files, survey
from osr_bench.samples import rows
from osr_bench.samples.rows import Rows
from osr_bench.storage.entry import Damaged, Entry


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(rows, "RESIDENT_BYTES", 2000)


@pytest.fixture
def files_read(monkeypatch):
    """Return a list that collects the name of each file that is surveyed or decoded."""
    names = []
    for module, name in ((survey, "looks_of"), (image_files, "read_image")):

        def counted(content, name, *more, read=getattr(module, name)):  # noqa: B008
            names.append(name)
            return read(content, name, *more)

        monkeypatch.setattr(module, name, counted)
    return names


def test_views_of_joined_rows_equal_numpys_indexing():
    blocks = np.split(x := np.random.RandomState(0).normal(size=(30, 3)), [7, 8])
    first, second = np.random.RandomState(1).randint(0, 20, (2, 20))
    view = Rows.joined(list(map(Rows.of, blocks))).take(slice(10, None)).take(first)
    np.testing.assert_array_equal(view[second], x[10:][first][second])
    np.testing.assert_array_equal(view.whole(), x[10:][first])


def test_forked_workers_keep_the_order_the_errors_and_the_random_numbers(monkeypatch):
    def work(piece):
        if piece == 9:
            raise UsageError("Nine is wrong.")
        return piece, os.getpid()

    monkeypatch.setattr(parallel, "_threads", lambda: 2)
    state = torch.get_rng_state()
    pieces, workers = zip(*parallel.in_parallel(work, range(9), 10_000), strict=True)
    assert (pieces, len(set(workers) - {os.getpid()})) == (tuple(range(9)), 2)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(UsageError, match=r"^Nine is wrong\.$"):
        list(parallel.in_parallel(work, range(10), 10_000))


@pytest.mark.parametrize("packed", [False, True])
def test_streamed_images_are_the_decoded_ones_and_are_not_stored(
    class_folders, open_user_data, picture, small_memory, packed
):
    pets = class_folders("pets")
    data = open_user_data(shutil.make_archive("pets", "zip", pets) if packed else pets)
    assert not any(np.load(path).ndim == 4 for path in Path("cache").rglob("*.npy"))
    for part in (data.known(None).train, data.known(None).test):
        samples = part.load()
        for x, y in zip(samples.x, samples.y, strict=True):
            assert x.tobytes() in {picture(y, index).tobytes() for index in range(10)}


def test_training_from_disk_gives_the_numbers_of_training_in_memory(
    class_folders, method_file, records, run, small_memory, monkeypatch
):
    reader = method_file(
        "def fit(self, train, validation):\n"
        "    assert type(train.x) is np.ndarray and (train.x[2:5] == train.rows[2:5]).all()",
        score="inputs.x.reshape(len(inputs.x), -1).mean(1) - inputs.logits.max(1)",
    )
    run(reader, class_folders("pets"), unknown="fox", results="disk")
    monkeypatch.setenv("OSR_BENCH_CACHE", "other")
    monkeypatch.setattr("osr_bench.training.batches.fits_on", lambda *_: True)
    monkeypatch.setattr("osr_bench.pipeline.stages.BLOCK_VALUES", 1)
    run(reader, "pets", unknown="fox", results="memory")
    assert records("disk")[0].predictions == records("memory")[0].predictions


@pytest.mark.parametrize("limit", [2000, 10**9])
def test_each_file_is_read_once_whatever_is_held_out(
    class_folders, open_user_data, picture, files_read, monkeypatch, limit
):
    monkeypatch.setattr(rows, "RESIDENT_BYTES", limit)
    open_user_data(pets := class_folders("pets"))
    files_read.clear()
    assert len(open_user_data(pets, ("cat",)).known(None).train.labels()) == 16
    assert not files_read
    picture(0, 99).save("pets/cat/new.png")
    open_user_data(pets)
    assert limit > 2000 or [Path(name).name for name in files_read] == ["new.png"]


@pytest.mark.parametrize("fixed", [True, False])
def test_a_stopped_extraction_goes_on_where_it_was(
    batch_sizes_seen,
    class_folders,
    network_reference,
    records,
    run,
    save_checkpoint,
    trained_network,
    small_memory,
    monkeypatch,
    fixed,
):
    from osr_bench.pipeline import outputs
    from osr_bench.training import inference

    settings = {"backbone": network_reference("Small"), "unknown": "fox"}
    settings |= {"checkpoint": save_checkpoint(trained_network())} if fixed else {}
    monkeypatch.setattr(outputs, "CHUNK", 4)
    monkeypatch.setattr(inference, "batch_size", lambda *_: 4)
    monkeypatch.setattr("osr_bench.training.backbone_trial.check", lambda *_, **__: "")
    real, sizes = inference._run_batch, []

    def stopping(network, call, kind, x, size):
        if len(sizes) == 4 and not Path("stopped").exists():
            Path("stopped").touch()
            raise KeyboardInterrupt
        sizes.append(len(x))
        return real(network, call, kind, x, size)

    monkeypatch.setattr(inference, "_run_batch", stopping)
    with pytest.raises(KeyboardInterrupt):
        run("knn", class_folders("pets", count=20), **settings)
    run("knn", "pets", **settings)
    assert sum(sizes) == 44
    assert not list(Path("cache").rglob("*chunk*"))
    monkeypatch.setenv("OSR_BENCH_CACHE", "other")
    run("knn", "pets", results="unbroken", **settings)
    assert records()[0].predictions == records("unbroken")[0].predictions
    assert batch_sizes_seen()


def test_large_files_are_mapped_hashed_once_and_made_again_if_damaged(records, run, monkeypatch):
    for module in ("storage.entry", "data.user.readers.numpy_files"):
        monkeypatch.setattr(f"osr_bench.{module}.LARGE_BYTES", 500)
    y = np.arange(300) % 3
    logits = np.random.RandomState(0).normal(size=(300, 2)) + 4 * np.eye(3)[y, :2]
    np.savez_compressed("given.npz", logits=logits, labels=y)
    settings = {"backbone": "given", "unknown": 2}
    run("mls,openmax", "given.npz", **settings)
    (path, *_) = Path("cache").absolute().glob("networks/*/.outputs*.checked")
    outputs = path.with_name(path.name[1:].removesuffix(".checked"))
    manifest = outputs.with_name(outputs.name.partition(".")[0] + ".json")
    with monkeypatch.context() as patch:
        patch.setattr("osr_bench.storage.entry.file_digest", None)
        Entry.open(manifest).check()
    outputs.write_bytes(outputs.read_bytes()[:-4] + bytes(4))
    with pytest.raises(Damaged):
        Entry.open(manifest).check()
    run("mls,openmax", "given.npz", results="again", **settings)
    assert [r.predictions for r in records()] == [r.predictions for r in records("again")]
