"""The state of an unfinished training, from which it resumes exactly."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torch import Tensor, nn
from torch.optim import Optimizer

from invscat.errors import InputError, prefix_errors
from invscat.io.safetensors_files import read_description, read_tensors, write_tensors

_MODULE_PREFIX = "module"


@dataclass
class TrainingHistory:
    """The progress of a training.

    Attributes:
        curve: rows of a step, the mean training error since the row before, and the validation errors.
        pending_errors: the training errors since the last row.
    """

    step_count: int = 0
    elapsed_seconds: float = 0.0
    curve: list[list[float | None]] = field(default_factory=list)
    pending_errors: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """A file with the weights, the optimisers' states and the history.

    Attributes:
        identity: the JSON text of the data and the options, which must match for a run to resume.
    """

    path: Path
    identity: str

    def save_state(
        self, module: nn.Module, optimizers: Sequence[Optimizer], history: TrainingHistory
    ) -> None:
        tensors = {f"{_MODULE_PREFIX}/{name}": tensor for name, tensor in module.state_dict().items()}
        for optimizer_index, optimizer in enumerate(optimizers):
            for weight_index, state in optimizer.state_dict()["state"].items():
                for name, tensor in state.items():
                    tensors[f"{optimizer_index}/{weight_index}/{name}"] = tensor
        write_tensors(
            self.path, "checkpoint", tensors, {"identity": self.identity, "history": asdict(history)}
        )

    def restore_state(self, module: nn.Module, optimizers: Sequence[Optimizer]) -> TrainingHistory:
        """Load the file into `module` and `optimizers`. Without a file, return an empty history.

        Raises:
            InputError: if the file belongs to another training.
        """
        if not self.path.exists():
            return TrainingHistory()
        with prefix_errors(self.path):
            description = read_description(self.path, "checkpoint")
            if description.get("identity") != self.identity:
                raise InputError(
                    "it holds an unfinished training with other data or options. Repeat that command to "
                    "finish it, delete this file, or choose another output name."
                )
            sections = _group_by_prefix(read_tensors(self.path))
        module.load_state_dict(sections[_MODULE_PREFIX])
        for optimizer_index, optimizer in enumerate(optimizers):
            weight_states = _group_by_prefix(sections[str(optimizer_index)])
            state = {int(weight_index): tensors for weight_index, tensors in weight_states.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return TrainingHistory(**description["history"])


def get_checkpoint_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")


def _group_by_prefix(tensors: dict[str, Tensor]) -> defaultdict[str, dict[str, Tensor]]:
    """Turn {"prefix/name": tensor} into {"prefix": {"name": tensor}}."""
    groups: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        prefix, name = key.split("/", maxsplit=1)
        groups[prefix][name] = tensor
    return groups
