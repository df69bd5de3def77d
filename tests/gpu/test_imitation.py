"""The imitated GPU refuses what CUDA refuses, and allows what CUDA allows.

The tests that take `cuda` also run on a real GPU, where they check the imitation's rules.
"""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from osr_bench import RunFailed

MISTAKES = {
    "sum": (lambda x: x + torch.ones(3), "same device"),
    "view": (lambda x: x[0].detach().view(3) * torch.ones(3), "same device"),
    "cat": (lambda x: torch.cat([x, torch.ones(1, 3)]), "same device"),
    "stack of scalars": (lambda x: torch.stack([x.sum(), torch.tensor(1.0)]), "same device"),
    "into a scalar": (lambda x: torch.zeros(()).add_(x.sum()), "same device|must be|expected"),
    "layer": (lambda x: torch.nn.Linear(3, 1)(x), "same device"),
    "labels": (lambda x: F.cross_entropy(x, torch.tensor([0, 1])), "same device"),
    "index": (lambda x: torch.ones(3)[x.argmax(1)], "indices should be"),
    "numpy": (lambda x: x.numpy(), "to numpy"),
    "asarray": (np.asarray, "to numpy"),
    "generator": (lambda x: x.normal_(generator=torch.Generator()), "for generator"),
    "factory": (lambda x: torch.rand(1, device="cuda", generator=torch.Generator()), "generator"),
    "GPU's generator": (lambda x: torch.rand(1, generator=torch.Generator("cuda")), "generator"),
    "pin": (lambda x: x.pin_memory(), "cannot pin"),
}
STAYS_ON_THE_GPU = {
    "scalar": lambda x: x * torch.tensor(2.0),
    "index": lambda x: x[torch.tensor([1, 0])],
    "copy_": lambda x: x.copy_(torch.ones(2, 3)),
    "new": lambda x: x.new_zeros(1) + torch.ones_like(x),
    "to": lambda x: torch.ones(3).to(x) + torch.ones(3).type_as(x) + x.to(torch.float64),
    "deepcopy": copy.deepcopy,
    "layer": lambda x: torch.nn.Linear(3, 1).cuda()(x),
    "DataParallel": lambda x: torch.nn.DataParallel(torch.nn.Linear(3, 1).cuda(), [0])(x.cpu()),
    "grad": lambda x: torch.autograd.grad(x.requires_grad_().sum(), x)[0],
    "generator": lambda x: x.normal_(generator=torch.Generator("cuda").manual_seed(0)),
}
WAITS = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: bool(x.sum() > 0),
    "cpu": lambda x: x.cpu(),
    "mask": lambda x: x[x > 0],
    "nonzero": lambda x: x.nonzero(),
    "copy to the GPU": lambda x: torch.tensor([1.0], device=x.device),
}
NONDETERMINISTIC = {
    "average pooling": lambda x: F.adaptive_avg_pool2d(x, 3),
    "max pooling": lambda x: F.adaptive_max_pool2d(x, 3),
    "antialiasing": lambda x: F.interpolate(x, 3, mode="bilinear", antialias=True),
    "bicubic": lambda x: F.interpolate(x, 8, mode="bicubic"),
    "reflection": lambda x: F.pad(x[0], (1, 1), mode="reflect"),
    "grid_sample": lambda x: F.grid_sample(x, x.new_zeros(1, 2, 2, 2), align_corners=False),
    "map of labels": lambda x: F.cross_entropy(x, x[:, 0].long()),
    "median": lambda x: x.median(1).values,
    "histc": lambda x: x.detach().histc(),
}
DETERMINISTIC = {
    "global pooling": lambda x: F.adaptive_avg_pool2d(x, 1),
    "bilinear": lambda x: F.interpolate(x, 8, mode="bilinear"),
    "on the CPU": lambda x: F.adaptive_avg_pool2d(x.cpu(), 3),
}


@pytest.fixture
def x(cuda):
    return torch.ones(2, 3, device=cuda)


@pytest.fixture
def deterministic_maps(cuda):
    """Return maps on the GPU that need a gradient, and turn deterministic algorithms on."""
    torch.use_deterministic_algorithms(True)
    yield torch.zeros(1, 2, 5, 5, device=cuda, requires_grad=True)
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mix_of_devices_is_refused(x, name):
    mistake, message = MISTAKES[name]
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(x)


@pytest.mark.parametrize("name", STAYS_ON_THE_GPU)
def test_what_cuda_allows_stays_on_the_gpu(cuda, x, name):
    assert STAYS_ON_THE_GPU[name](x).device == cuda


def test_a_move_between_the_devices_makes_a_copy(cuda):
    on_cpu = torch.zeros(2)
    on_gpu = torch.as_tensor(on_cpu, device=cuda).add_(1)
    back = on_gpu.cpu().add_(1)
    assert [tensor.is_cuda for tensor in (on_cpu, on_gpu, back)] == [False, True, False]
    assert [tensor[0].item() for tensor in (on_cpu, on_gpu, back)] == [0, 1, 2]


@pytest.mark.parametrize("name", WAITS)
def test_the_debug_mode_refuses_to_wait(x, name):
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchronizing"):
            WAITS[name](x)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", NONDETERMINISTIC)
def test_deterministic_algorithms_refuse_some_kernels(deterministic_maps, name):
    with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
        NONDETERMINISTIC[name](deterministic_maps).sum().backward()


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_deterministic_algorithms_allow_the_other_kernels(deterministic_maps, name):
    DETERMINISTIC[name](deterministic_maps).sum().backward()
    assert deterministic_maps.grad.is_cuda


def test_autocast_follows_cudas_lists_and_spares_the_cpu(x):
    with torch.autocast("cuda", torch.float16):
        product = F.linear(x, x)
        assert (product.dtype, (x @ x.T).dtype) == (torch.float16, torch.float16)
        assert product.softmax(1).dtype == torch.float32
        assert F.linear(x.cpu(), x.cpu()).dtype == torch.float32


@pytest.mark.slow
def test_a_mix_planted_in_a_methods_loss_fails_on_the_gpu_alone(
    network_file, run, run_on_gpu, capsys
):
    method = network_file(head="import torch", loss="F.cross_entropy(logits + torch.zeros(1), y)")
    with pytest.raises(RunFailed):
        run_on_gpu(method, "moons")
    assert "same device" in capsys.readouterr().err
    run(method, "moons")


@pytest.mark.slow
def test_numpy_planted_in_a_methods_score_fails_on_the_gpu_alone(
    method_file, run, run_on_gpu, capsys
):
    body = """
    def scores(self, inputs):
        import torch
        return torch.tensor(inputs.logits, device=self.task.device).amax(1).numpy()
    """
    method = method_file(body, score="self.scores(inputs)")
    with pytest.raises(RunFailed):
        run_on_gpu(method, "moons")
    assert "to numpy" in capsys.readouterr().err
    run(method, "moons")


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "float32"), ((8, 0), "bfloat16")])
def test_the_capability_sets_the_precision(imitated_gpu, records, run, capability, precision):
    with imitated_gpu(capability):
        run(device="cuda", compile=False)
    assert records()[0].hardware["precision"] == precision


def test_the_imitation_leaves_torch_as_it_found_it(imitated_gpu):
    def state():
        return torch.cuda.is_available, torch.Generator, torch._C._len_torch_function_stack()

    before = state()
    with pytest.raises(ZeroDivisionError), imitated_gpu() as device:
        tensor = torch.ones(1, device=device)
        tensor.item() / 0
    assert state() == before
    assert tensor.is_cpu
