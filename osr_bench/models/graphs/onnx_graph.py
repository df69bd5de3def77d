"""Write, read and run a detector as an ONNX file."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Container
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from osr_bench.core import progress
from osr_bench.dataset import Array
from osr_bench.errors import UsageError
from osr_bench.models.card import Card
from osr_bench.models.graphs.graph import CARD_KEY, Graph, foreign_error
from osr_bench.models.graphs.inputs import CATEGORIES, OUTPUT_NAMES

if TYPE_CHECKING:
    from torch.export import ExportedProgram

MAX_BYTES = 2 * 10**9  # Protocol Buffers cannot store a larger message.
_ML_DOMAIN = "ai.onnx.ml"
_ERRORS_ONLY = 3  # a level of ONNX Runtime's log


class OnnxGraph(Graph):
    """A serialised ONNX model. Its file ends in an entry of metadata with a digest of the rest."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @classmethod
    def check_installed(cls) -> None:
        if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
            raise UsageError("An ONNX file needs an extra: pip install 'osr-bench[onnx]'")

    @classmethod
    def of(cls, program: ExportedProgram, input_names: list[str], card: Card) -> Self:
        import torch

        from osr_bench.models.graphs.tracing import exporting

        tensors = [*program.state_dict.values(), *program.constants.values()]
        if (size := sum(getattr(tensor, "nbytes", 0) for tensor in tensors)) > MAX_BYTES:
            raise UsageError(
                f"This model has {progress.size(size)}, and an ONNX file holds at most "
                f"{progress.size(MAX_BYTES)}. Export it to .pt2."
            )
        with exporting():
            converted = torch.onnx.export(
                program,
                input_names=input_names,
                output_names=OUTPUT_NAMES,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
            assert converted is not None
            message = _tidied(converted.model)
        if card.encoding and card.encoding.words:
            _take_words(message, card.encoding.words)
        return cls(message.SerializeToString())

    @classmethod
    def read(cls, path: Path, *, trust_code: bool) -> tuple[Self, Card]:
        cls.check_installed()
        if path.stat().st_size > 2**31:
            raise foreign_error(path)
        whole = path.read_bytes()
        content = whole[: -len(_ending(b""))]
        if not whole.endswith(_ending(content)):
            raise foreign_error(path)
        graph = cls(content)
        metadata = graph._session.get_modelmeta().custom_metadata_map
        return graph, Card.parse(metadata.get(CARD_KEY, "").encode(), path)

    def write(self, path: Path, metadata: dict[str, str]) -> None:
        import onnx

        model = onnx.load_from_string(self.content)
        onnx.helper.set_model_props(model, metadata)
        content = model.SerializeToString()
        path.write_bytes(content + _ending(content))

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        if CATEGORIES in inputs:
            inputs = inputs | {CATEGORIES: self._words[inputs[CATEGORIES]]}
        return dict(zip(OUTPUT_NAMES, self._session.run(OUTPUT_NAMES, inputs), strict=True))

    def with_threshold(self, threshold: float) -> Self:
        import onnx
        from onnxscript.optimizer import remove_unused_nodes

        model = onnx.load_from_string(self.content)
        nodes = model.graph.node
        # The former rule keeps its place under another name, as the label may depend on it.
        used = {name for node in nodes for name in node.output}
        former, limit = (_unused_name(stem, used) for stem in ("former_reject", "threshold"))
        for names in (names for node in nodes for names in (node.input, node.output)):
            names[:] = [former if name == "reject" else name for name in names]
        value = onnx.numpy_helper.from_array(np.array(threshold, np.float64))
        nodes.append(onnx.helper.make_node("Constant", [], [limit], value=value))
        nodes.append(onnx.helper.make_node("Greater", ["score", limit], ["reject"]))
        remove_unused_nodes(model)
        return type(self)(model.SerializeToString())

    @cached_property
    def _words(self) -> Array:
        """Return a spelling of each category by its index. The last stands for an unseen one."""
        words = json.loads(self._session.get_modelmeta().custom_metadata_map["words"])
        by_index = {index: word for word, index in words.items()}
        return np.array(
            [*map(by_index.get, range(len(by_index))), _unused_name("?", words)], object
        )

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        try:
            return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors have no base class of their own.
            raise UsageError(f"ONNX Runtime cannot run this model: {error}") from None


def _tidied(model: Any) -> Any:
    """Return an exporter's model as a message, simplified, and without the exporter's notes.

    The usual optimiser is left out, because it takes the addition of a tiny number for a no-op.
    """
    from onnxscript import ir, optimizer

    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)
    message = ir.to_proto(model)
    graph = message.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for value in (*graph.input, *graph.output):
        for axis, name in zip(value.type.tensor_type.shape.dim, ("n", "tokens"), strict=False):
            if name == "n" or axis.dim_param:
                axis.dim_param = name
    return message


def _take_words(model: Any, words: dict[str, int]) -> None:
    """Make a model take its categories as text, in place of their indices."""
    import onnx

    graph, indices = model.graph, "category_indices"
    for node in graph.node:
        node.input[:] = [indices if name == CATEGORIES else name for name in node.input]
    lookup = onnx.helper.make_node(
        "LabelEncoder",
        [CATEGORIES],
        [indices],
        domain=_ML_DOMAIN,
        keys_strings=list(words),
        values_int64s=list(words.values()),
        default_int64=-1,
    )
    graph.node.insert(0, lookup)
    graph.input[-1].type.tensor_type.elem_type = onnx.TensorProto.STRING
    model.opset_import.append(onnx.helper.make_opsetid(_ML_DOMAIN, 3))


def _ending(content: bytes) -> bytes:
    """Return the bytes that add the digest of `content` to its metadata when they are appended."""
    import onnx

    message = onnx.ModelProto()
    message.metadata_props.add(key="sha256", value=f'"{hashlib.sha256(content).hexdigest()}"')
    return bytes(message.SerializeToString())


def _unused_name(stem: str, used: Container[str]) -> str:
    return _unused_name(f"{stem}_", used) if stem in used else stem
