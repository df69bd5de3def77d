"""Trace a detector's module into a program whose batch size is free."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from osr_bench.errors import UsageError

_LOGGERS = ("torch.onnx", "torch.export", "torch._export", "torch.fx", "onnxscript", "onnx_ir")


def traced(
    module: nn.Module, examples: Sequence[Tensor], free_axes: Sequence[int]
) -> ExportedProgram:
    """Return the program of a module whose `forward` takes `*inputs`.

    The program keeps `examples`, so these must be no user's samples.
    """
    shapes = tuple(dict.fromkeys(free_axes, Dim.DYNAMIC) for _ in examples)
    with exporting(), torch.no_grad():
        program = torch.export.export(module, tuple(examples), dynamic_shapes=(shapes,))
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # It holds the paths of this machine.
    return program


def free_axes_of(program: ExportedProgram) -> list[int]:
    """Return the axes of a program's first input that may have any length."""
    name = program.graph_signature.user_inputs[0]
    first = next(node for node in program.graph.nodes if node.name == name)
    return [axis for axis, size in enumerate(first.meta["val"].shape) if not isinstance(size, int)]


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the exporters' notes to their own developers."""
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def exporting() -> Iterator[None]:
    """Turn an exporter's failure, which is many pages long, into one message."""
    try:
        with quiet():
            yield
    except (UsageError, OSError):
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = next(iter(str(cause).strip().splitlines()), "")
        raise UsageError(
            f"This model cannot be one graph ({type(cause).__name__}: {first_line[:300]}). Its "
            "network and its score must use only torch's operations, and must not branch on the "
            "samples. Export it to a folder."
        ) from error
