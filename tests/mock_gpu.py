"""A mock GPU. Its tensors are tagged CPU tensors, and mixing them with untagged ones fails as on CUDA."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
GPU = torch.device("cuda:0")
# Functions that PyTorch allows to take tensors from several devices.
CROSS_DEVICE_FUNCTIONS = (
    "copy_",
    "_has_compatible_shallow_copy_type",
    "backward",
    "_foreach_add_",
    "_foreach_sub_",
)


class CpuGenerator(torch.Generator):
    """A random generator that ignores its device."""

    def __new__(cls, device=None):
        return super().__new__(cls)


class MockGpu(TorchFunctionMode):
    """Runs CUDA operations on the CPU. `call_count` counts those whose result is on the mock GPU."""

    call_count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name = function.__name__
        keywords = keywords or {}
        leaves = tree_leaves((arguments, keywords))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        has_gpu_input = any(map(_is_gpu_tensor, inputs))
        if name == "__get__" and has_gpu_input and function.__self__.__name__ in ("device", "is_cpu"):
            return GPU if function.__self__.__name__ == "device" else False
        if name in ("device", "_parse_to"):
            return function(*arguments, **keywords)
        if has_gpu_input and name in ("numpy", "__array__"):
            raise TypeError("a GPU tensor cannot be converted to a NumPy array")
        target_device = _find_target_device(name, leaves, inputs)
        if name in ("__getitem__", "__setitem__"):
            assert _is_gpu_tensor(inputs[0]) or not any(map(_is_gpu_tensor, tree_leaves(arguments[1])))
        elif name == "__set__":
            inputs[0].is_on_mock_gpu = _is_gpu_tensor(inputs[-1])
        elif has_gpu_input and target_device is None and name not in CROSS_DEVICE_FUNCTIONS:
            assert all(_is_gpu_tensor(tensor) or tensor.ndim == 0 for tensor in inputs), (
                f"{name} mixes two devices"
            )
        has_gpu_output = has_gpu_input if target_device is None else _is_gpu_device(target_device)
        arguments, keywords = tree_map(
            lambda leaf: CPU if _is_gpu_device(leaf) else leaf, (arguments, keywords)
        )
        result = function(*arguments, **keywords)
        # A transfer between devices copies, although on the CPU it returns its input.
        is_transfer = target_device is not None and len(inputs) > 0 and result is inputs[0]
        if is_transfer and _is_gpu_tensor(result) != has_gpu_output:
            result = result.clone()
        if has_gpu_output:
            _tag_new_tensors(result, inputs)
            self.call_count += 1
        return result


def _is_gpu_tensor(value):
    return isinstance(value, Tensor) and vars(value).get("is_on_mock_gpu", False)


def _is_gpu_device(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _find_target_device(function_name, leaves, inputs):
    """Return the device that a call requests for its result, or None."""
    for leaf in leaves:
        if isinstance(leaf, torch.device) or _is_gpu_device(leaf):
            return leaf
    if function_name == "to" and len(inputs) > 1:
        return GPU if _is_gpu_tensor(inputs[1]) else CPU
    return CPU if function_name == "cpu" else None


def _tag_new_tensors(result, inputs):
    for leaf in tree_leaves(result):
        if isinstance(leaf, Tensor) and not any(leaf is tensor for tensor in inputs):
            leaf.is_on_mock_gpu = True
