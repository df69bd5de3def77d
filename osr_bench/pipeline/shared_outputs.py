"""The outputs of a network that is not trained here, kept by its weights and by each sample.

So seeds, class splits and methods share one pass, and a pass that was stopped goes on.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import safetensors
from torch import Tensor

from osr_bench import cache, live, progress
from osr_bench.backbones.design import GIVEN
from osr_bench.dataset import Array, Part
from osr_bench.files import digest_of, locked, publish
from osr_bench.models.files import decode_arrays, encode_arrays
from osr_bench.pipeline.context import JobContext
from osr_bench.recipe import Recipe
from osr_bench.training import inference
from osr_bench.training.inference import Advance, FrozenNetwork

CHUNK = 2048  # samples in a file
_NAMES = "samples"  # the array of their hashes
_SHAPING = {
    *("network", "version", "code", "pretrained", "input_size", "crop", "stretch", "interpolation"),
    *("mean", "std", "mirror_average", "float32", "head"),
}

Extract = Callable[[Array, Advance], dict[str, Array]]


def key_of(recipe: Recipe, state: Mapping[str, Tensor], order: tuple[int, ...] = ()) -> str:
    """`state` holds the tensors that the kept outputs depend on."""
    return digest_of([recipe.model_dump(mode="json", include=_SHAPING), live.digest(state), order])


def outputs(
    context: JobContext, key: str, frozen: Callable[[], FrozenNetwork], part: Part, name: str
) -> dict[str, Array]:
    """`frozen` makes the network, and is called only if a sample has not passed it yet.

    Under a probe the embeddings alone are kept, as the logits depend on the classes.
    """
    recipe, x = context.job.spec.recipe, context.data.checked(part).x

    def passed(samples: Array, advance: Advance) -> dict[str, Array]:
        found = inference.extract(frozen(), samples, advance=advance)
        return {"embeddings": found["embeddings"]} if recipe.probed else found

    with context.timing("features"):
        if recipe.network == GIVEN:
            return passed(x, lambda count: None)
        return _kept(context.workspace.cache, key, recipe.network, x, passed, f"features of {name}")


def _kept(
    root: Path, key: str, owner: str, x: Array, extract: Extract, label: str
) -> dict[str, Array]:
    """`extract` is called for those samples alone that no earlier run has passed."""
    folder, shape = cache.network_folder(root, key), repr(x.shape[1:]).encode()
    names = [hashlib.sha256(shape + sample.tobytes()).digest()[:16] for sample in x]
    wanted: dict[bytes, list[int]] = {}
    for row, name in enumerate(names):
        wanted.setdefault(name, []).append(row)
    result: dict[str, Array] = {}

    def place(chunk: dict[str, Array]) -> None:
        found = ((at, wanted.pop(name.tobytes(), ())) for at, name in enumerate(chunk.pop(_NAMES)))
        pairs = np.array([(at, row) for at, rows in found for row in rows], int).reshape(-1, 2)
        for name, values in chunk.items():
            if name not in result:
                result[name] = np.empty((len(x), *values.shape[1:]), values.dtype)
            result[name][pairs[:, 1]] = values[pairs[:, 0]]

    with locked(folder):
        for path in sorted(folder.glob("outputs-*.safetensors")):
            if _may_hold(path, wanted):
                if content := cache.read_checked(path):
                    place(decode_arrays(content))
                else:
                    path.unlink(missing_ok=True)
        if new := [rows[0] for rows in wanted.values()]:
            publish(folder / "about.json", json.dumps({"label": f"the outputs of {owner}"}))
            with progress.track(label, len(new)) as advance:
                for start in range(0, len(new), CHUNK):
                    rows = new[start : start + CHUNK]
                    joined = b"".join(names[row] for row in rows)
                    chunk = extract(x[rows], advance)
                    chunk[_NAMES] = np.frombuffer(joined, np.uint8).reshape(len(rows), -1)
                    path = folder / f"outputs-{hashlib.sha256(joined).hexdigest()[:24]}.safetensors"
                    cache.write_checked(path, partial(encode_arrays, chunk))
                    place(chunk)
    cache.note_use(folder)
    return result


def _may_hold(path: Path, wanted: Mapping[bytes, object]) -> bool:
    """Without reading its outputs. A damaged file may, so that it is reported."""
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "np") as file:
        return any(name.tobytes() in wanted for name in file.get_tensor(_NAMES))
    return True
