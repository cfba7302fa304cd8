"""The scenes that wait for their reconstruction, of which consecutive ones of one rig form a batch."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import torch

from invscat.api.reconstructor import ConventionError, PreparedScene, Reconstructor
from invscat.errors import InvscatError
from invscat.interrupts import is_interrupt_pending
from invscat.inversion.batched_method import BatchedMethod
from invscat.linalg.backend import isolate_torch_state
from invscat.problem.result import Result
from invscat.progress import Progress, create_subtask_progress

type _SceneKey = tuple[Reconstructor, int]


class SceneQueue:
    """Scans are reconstructed in the order in which they were added.

    Preparing a scene prepares those that follow it too. An error is raised only at the turn of the scene
    that causes it, so the outcome of each is that of a single run.
    """

    def __init__(self) -> None:
        self._waiting_keys: deque[_SceneKey] = deque()
        self._prepared_scenes: dict[_SceneKey, PreparedScene] = {}

    @property
    def is_full(self) -> bool:
        """Whether the waiting scenes fill a batch."""
        return bool(self._waiting_keys) and len(self._waiting_keys) >= self._waiting_keys[0][0].batch_size

    def add_scan(self, reconstructor: Reconstructor) -> None:
        self._waiting_keys.extend((reconstructor, index) for index in range(reconstructor.scene_count))

    @isolate_torch_state()
    def reconstruct_scan(
        self, reconstructor: Reconstructor, progress: Progress
    ) -> list[Result | InvscatError]:
        """Return the result or the error of each of the scan's scenes.

        Raises:
            InputError: if the scan has other conventions than the stated ones.
        """
        count = reconstructor.scene_count
        outcomes: list[Result | InvscatError] = []
        for index in range(count):
            if outcomes and is_interrupt_pending():
                outcomes.append(InvscatError("Ctrl-C stopped the command before this scene."))
                continue
            scene_progress = create_subtask_progress(progress, index / count, 1 / count)
            try:
                scene = self._take_scene((reconstructor, index), scene_progress)
                outcomes.append(reconstructor.reconstruct_scene(scene, scene_progress))
            except ConventionError:
                raise
            except InvscatError as error:
                outcomes.append(error)
        return outcomes

    def _take_scene(self, key: _SceneKey, progress: Progress) -> PreparedScene:
        # Earlier keys are those of a scan that has failed as a whole.
        while self._waiting_keys.popleft() != key:
            pass
        if key not in self._prepared_scenes:
            progress("Checking the data", 0)
            self._prepared_scenes = _run_batched_part(self._collect_batch(key), progress)
        return self._prepared_scenes.pop(key)

    def _collect_batch(self, first_key: _SceneKey) -> dict[_SceneKey, PreparedScene]:
        """Prepare a scene, and those that follow it up to one that fails or is of another rig."""
        first, first_index = first_key
        scenes = {first_key: first.prepare_scene(first_index)}
        with suppress(Exception):
            for reconstructor, index in islice(self._waiting_keys, first.batch_size - 1):
                if not first.can_share_batch(reconstructor):
                    break
                scenes[reconstructor, index] = reconstructor.prepare_scene(index)
        return scenes


def _run_batched_part(
    scenes: dict[_SceneKey, PreparedScene], progress: Progress
) -> dict[_SceneKey, PreparedScene]:
    """Return `scenes` with a method that has prepared them, or unchanged if the batch fails."""
    method = next(iter(scenes.values())).method
    problems = [scene.problem for scene in scenes.values() if scene.problem.has_signal]
    if len(problems) < 2 or not isinstance(method, BatchedMethod):
        return scenes
    start_time = time.perf_counter()
    with suppress(InvscatError, MemoryError, torch.OutOfMemoryError):
        method = method.prepare_batch(problems, progress)
    seconds = (time.perf_counter() - start_time) / len(scenes)
    return {
        key: replace(scene, method=method, seconds=scene.seconds + seconds) for key, scene in scenes.items()
    }
