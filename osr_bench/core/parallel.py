"""Do slow work on files, such as decoding images, ahead of its use and in several processes."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from osr_bench.errors import OsrBenchError

MAX_WORKERS = 16
WORTH_A_FORK = 512  # files

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], files: int
) -> Iterator[Result]:
    """The results in order, from PyTorch's loader. `files` counts those of all the pieces.

    Its workers are forked, so that nothing is pickled and no script is imported again. That is
    safe on Linux alone, and elsewhere the work stays in this process.
    """
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not may_fork or files < WORTH_A_FORK or (workers := min(_threads(), len(pieces))) < 2:
        yield from map(work, pieces)
        return
    import torch

    loader: Any = torch.utils.data.DataLoader(
        _Pieces(work, pieces),  # type: ignore[arg-type]
        batch_size=None,
        num_workers=min(workers, MAX_WORKERS),
        collate_fn=lambda result: result,  # arrays pass by pipe: shared memory is often scarce
        multiprocessing_context="fork",
        generator=torch.Generator(),  # else it would draw from the run's random numbers
    )
    with warnings.catch_warnings(action="ignore"):
        results = iter(loader)
    for result in results:
        if isinstance(result, OsrBenchError):
            raise result
        yield result


def _threads() -> int:
    import torch

    return torch.get_num_threads()


class _Pieces:
    def __init__(self, work: Callable[[Any], Any], pieces: Sequence[Any]) -> None:
        self.work, self.pieces = work, pieces

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, at: int) -> Any:
        try:
            return self.work(self.pieces[at])
        except OsrBenchError as error:  # raised in there, its message would gain a traceback
            return error
