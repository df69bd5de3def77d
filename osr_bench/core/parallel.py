"""Do slow work on files, such as decoding images, ahead of its use and in several processes."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from osr_bench.errors import OsrBenchError

MAX_WORKERS = 16
WORTH_A_FORK = 512  # the least number of files for which workers are started

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], files: int
) -> Iterator[Result]:
    """Yield the result of `work` for each piece, in order.

    `files` is the number of files in all the pieces together. If there are enough, the workers of
    PyTorch's loader do the work. They are forked, so that nothing is pickled and no script is
    imported again. Forking is safe only on Linux, so elsewhere the work stays in this process.
    """
    workers = _count_workers(len(pieces), files)
    if workers < 2:
        yield from map(work, pieces)
        return
    import torch

    loader: Any = torch.utils.data.DataLoader(
        _Pieces(work, pieces),  # type: ignore[arg-type]
        batch_size=None,
        num_workers=workers,
        collate_fn=lambda result: result,  # arrays pass by pipe: shared memory is often scarce
        multiprocessing_context="fork",
        generator=torch.Generator(),  # the default would draw from the run's random numbers
    )
    with warnings.catch_warnings(action="ignore"):
        results = iter(loader)
    for result in results:
        if isinstance(result, OsrBenchError):
            raise result
        yield result


def _count_workers(pieces: int, files: int) -> int:
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not may_fork or files < WORTH_A_FORK:
        return 1
    return min(_threads(), pieces, MAX_WORKERS)


def _threads() -> int:
    import torch

    return torch.get_num_threads()


class _Pieces:
    """A data set for PyTorch's loader, whose items are the results of `work`."""

    def __init__(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> None:
        self.work = work
        self.pieces = pieces

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> Any:
        try:
            return self.work(self.pieces[index])
        except OsrBenchError as error:  # the loader would add a traceback to a raised message
            return error
