"""The division of scenes into groups that one batched operation can process."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable


def map_groups[Output](
    process_group: Callable[[list[int]], Iterable[Output]], keys: Iterable[Hashable]
) -> list[Output]:
    """Return an output for each of `keys`, in their order.

    Args:
        process_group: takes the indices of equal keys, and returns an output for each.
    """
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    outputs: dict[int, Output] = {}
    for indices in groups.values():
        outputs.update(zip(indices, process_group(indices), strict=True))
    return [outputs[index] for index in range(len(outputs))]
