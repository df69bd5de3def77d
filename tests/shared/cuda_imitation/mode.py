"""Intercept every call of torch, and apply CUDA's rules to the tensors on the imitated GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tests.shared.cuda_imitation import autocast, determinism
from tests.shared.cuda_imitation.placement import GPU, is_on_gpu, names_gpu, put_on_gpu, tensors_in

Function = Callable[..., Any]
Keywords = dict[str, Any]

GPU_PROPERTIES = {"device": GPU, "is_cuda": True, "is_cpu": False}
# These functions compute nothing from their arguments' values, or take tensors on any devices.
UNCHECKED = {
    *("__set__", "_parse_to", "_has_compatible_shallow_copy_type", "backward", "copy_"),
    *("view_as", "expand_as", "reshape_as", "untyped_storage"),
}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
# Most functions take a CPU scalar beside GPU tensors, but these functions do not.
NO_CPU_SCALARS = {"stack", "_fused_adam_", "_fused_adamw_", "_fused_sgd_"}
# The host needs these functions' values, or the size of their result, so it waits for the GPU.
WAITING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__"),
    *("equal", "allclose", "nonzero", "argwhere", "masked_select", "bincount"),
    *("unique", "unique_consecutive"),
}


class CudaMode(TorchFunctionMode):
    """This mode computes on the CPU, and marks the results that CUDA would leave on the GPU.

    Torch turns the mode off while it handles a call, so its methods see plain CPU tensors.
    """

    forbids_waiting = False

    def set_sync_debug_mode(self, debug_mode: str | int) -> None:
        self.forbids_waiting = debug_mode in ("error", 2)

    def __torch_function__(
        self, function: Function, types: object, args: tuple = (), kwargs: Keywords | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return _read_property(function, args[0])
        if name in UNCHECKED:
            return function(*args, **kwargs)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, args[0], args[1:], kwargs)
        if name == "pin_memory":
            return _pinned(args[0])
        if kwargs.get("device") is not None:
            return self._create(function, name, args, kwargs)
        tensors = tensors_in([*args, *kwargs.values()])
        if not any(map(is_on_gpu, tensors)):
            _check_generator(kwargs, "cpu")
            return function(*args, **kwargs)
        if name in ("numpy", "__array__"):
            return self._to_numpy(args[0], kwargs)
        if name in INDEXING:
            return self._index(function, args, kwargs)
        _check_one_device(name, tensors)
        return self._compute(function, name, args, kwargs)

    def _compute(self, function: Function, name: str, args: tuple, kwargs: Keywords) -> Any:
        _check_generator(kwargs, "cuda")
        if name in WAITING:
            self._wait()
        result = autocast.call(function, name, args, kwargs)
        if torch.are_deterministic_algorithms_enabled():
            determinism.check(name, args, kwargs, result)
        return put_on_gpu(result)

    def _move(self, name: str, tensor: Tensor, args: tuple, kwargs: Keywords) -> Tensor:
        """Carry out `to` or one of its shorthands. A tensor that changes its device is copied."""
        options = dict(kwargs)
        copy = options.pop("copy", False)
        if name in ("cuda", "cpu"):
            args, options["device"] = (), name
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **options)
        if args and isinstance(args[0], Tensor) and is_on_gpu(args[0]):
            device = GPU
        to_gpu = is_on_gpu(tensor) if device is None else names_gpu(device)
        crosses = to_gpu != is_on_gpu(tensor)
        if crosses and not non_blocking:
            self._wait()
        moved = tensor.to(
            "cpu" if to_gpu else device,
            dtype,
            copy=copy or crosses,
            memory_format=layout or torch.preserve_format,
        )
        return put_on_gpu(moved) if to_gpu else moved

    def _create(self, function: Function, name: str, args: tuple, kwargs: Keywords) -> Any:
        """Call a function that has a `device` argument, such as `zeros` or `as_tensor`."""
        to_gpu = names_gpu(kwargs["device"])
        _check_generator(kwargs, "cuda" if to_gpu else "cpu")
        if name in ("tensor", "as_tensor", "asarray"):
            # The result may share its memory with the argument, which must stay where it is.
            unmoved = function(*args, **kwargs | {"device": None})
            moved = self._move("to", unmoved, (kwargs["device"],), {})
            return moved.detach().requires_grad_() if kwargs.get("requires_grad") else moved
        if to_gpu:
            return put_on_gpu(function(*args, **kwargs | {"device": "cpu"}))
        return function(*args, **kwargs)

    def _index(self, function: Function, args: tuple, kwargs: Keywords) -> Tensor | None:
        """Read or write a tensor's elements. A GPU tensor takes indices from either device."""
        tensor, indices, values = args[0], tensors_in(args[1:2]), tensors_in(args[2:])
        if not is_on_gpu(tensor) and any(is_on_gpu(index) and index.ndim for index in indices):
            raise RuntimeError(
                "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
            )
        if any(index.ndim for index in indices):  # A slice, in contrast, is filled by `copy_`.
            _check_one_device("index_put", [tensor, *values])
        for index in indices:
            is_mask = index.dtype == torch.bool and (len(args) == 2 or bool(values))
            if is_mask or is_on_gpu(index) == (index.ndim == 0):
                self._wait()
        result = function(*args, **kwargs)
        return put_on_gpu(result) if is_on_gpu(tensor) else result

    def _to_numpy(self, tensor: Tensor, kwargs: Keywords) -> Any:
        if not kwargs.get("force"):
            raise TypeError(
                "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the "
                "tensor to host memory first."
            )
        self._wait()
        return tensor.numpy(force=True).copy()

    def _wait(self) -> None:
        if self.forbids_waiting:
            raise RuntimeError("called a synchronizing CUDA operation")


def _read_property(getter: Any, tensor: Tensor) -> Any:
    name = getattr(getter.__self__, "__name__", "")
    if name in GPU_PROPERTIES and is_on_gpu(tensor):
        return GPU_PROPERTIES[name]
    value = getter(tensor)
    if name == "grad" and is_on_gpu(tensor):  # The backward pass makes its tensors unmarked.
        put_on_gpu(value)
    return value


def _pinned(tensor: Tensor) -> Tensor:
    if is_on_gpu(tensor):
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    return tensor.clone()


def _check_one_device(name: str, tensors: list[Tensor]) -> None:
    """Refuse a CPU tensor beside a GPU tensor, apart from the cases that CUDA allows."""
    on_cpu = [tensor for tensor in tensors if not is_on_gpu(tensor)]
    if len(on_cpu) == len(tensors):
        return
    is_in_place = name.endswith("_") and not name.endswith("__")
    for tensor in on_cpu:
        is_written = is_in_place and tensor is tensors[0]
        if tensor.ndim == 0 and name not in NO_CPU_SCALARS and not is_written:
            continue
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"cuda:0 and cpu! (in {name})"
        )


def _check_generator(kwargs: Keywords, device_type: str) -> None:
    generator = kwargs.get("generator")
    if generator is not None and generator.device.type != device_type:
        raise RuntimeError(
            f"Expected a '{device_type}' device type for generator but found "
            f"'{generator.device.type}'"
        )
