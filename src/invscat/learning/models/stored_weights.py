"""A network's weights as a model file stores them."""

from pathlib import Path

from torch import Tensor, nn

from invscat.errors import InputError
from invscat.io.safetensors_files import read_tensors


def convert_to_float16(network: nn.Module) -> dict[str, Tensor]:
    """Return the network's state in the half precision of a model file."""
    state = network.state_dict()
    return {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in state.items()}


def load_weights(network: nn.Module, path: Path) -> None:
    """Read the file's weights into `network`, and freeze it for inference.

    Raises:
        InputError: if they are not finite, or have other names or shapes than the network's.
    """
    weights = read_tensors(path)
    expected_shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    actual_shapes = {name: tensor.shape for name, tensor in weights.items()}
    is_finite = all(tensor.float().sum().isfinite() for tensor in weights.values())
    if actual_shapes != expected_shapes or not is_finite:
        raise InputError("its weights are damaged, or do not fit its architecture. Copy the file again.")
    network.load_state_dict(weights)
    network.requires_grad_(False).eval()
