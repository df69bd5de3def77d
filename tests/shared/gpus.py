"""These fixtures give a test a CUDA GPU, which is a real one or the one of `cuda_imitation`."""

import pytest
import torch

from tests.shared import cuda_imitation

# The harness trains in bfloat16 from compute capability 8.0 on.
CAPABILITIES = {"float32": (7, 5), "bfloat16": (8, 0)}
REAL_GPU = pytest.param("real", marks=pytest.mark.cuda)


@pytest.fixture(params=[REAL_GPU] if torch.cuda.is_available() else list(CAPABILITIES))
def cuda(request):
    """Return the real GPU if there is one. If not, run the test on an imitation in each precision.

    On a real GPU the test gets the mark `cuda`, by which `make gpu` selects it.
    """
    if request.param == "real":
        yield torch.device("cuda", 0)
    else:
        with cuda_imitation.imitated_gpu(CAPABILITIES[request.param]) as device:
            yield device


@pytest.fixture(scope="session")
def imitated_gpu():
    """`with imitated_gpu(capability=(7, 5)) as device:` imitates a GPU, even beside a real one."""
    return cuda_imitation.imitated_gpu
