"""Tell the format of a graph by its file's name."""

from pathlib import Path

from osr_bench.models.graphs.graph import Graph
from osr_bench.models.graphs.onnx_graph import OnnxGraph


def names_a_graph(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".pt2")


def format_of(path: Path) -> type[Graph]:
    if path.suffix.lower() == ".onnx":
        return OnnxGraph
    from osr_bench.models.graphs.torch_graph import TorchGraph  # An ONNX file needs no torch.

    return TorchGraph
