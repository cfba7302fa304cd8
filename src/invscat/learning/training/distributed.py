"""The processes that `torchrun` or `accelerate launch` started; without those, the only one."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

import torch
from torch import distributed

from invscat.linalg.backend import Backend

# Simulating scenes can take days. A process that exits closes its sockets, which ends the wait at once.
_BARRIER_TIMEOUT = timedelta(days=365)
_GROUP_INDICES = itertools.count()


def get_process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def get_rank() -> int:
    return int(os.environ.get("RANK", "0"))


def is_main_process() -> bool:
    return get_rank() == 0


def create_process_backend(device: str) -> Backend:
    """Return the backend of this process. In a distributed run on GPUs, its local rank selects the GPU."""
    backend = Backend.from_names(device=device)
    if get_process_count() == 1 or backend.device.type == "cpu":
        return backend
    index = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
    return Backend(device=torch.device("cuda", index))


@contextmanager
def join_process_group(device: torch.device) -> Iterator[None]:
    """Initialise the default process group for the block. One that exists already is used and kept."""
    if get_process_count() == 1 or distributed.is_initialized():
        yield
        return
    is_cuda = device.type == "cuda"
    distributed.init_process_group(
        "nccl" if is_cuda else "gloo",
        # The store outlives the group, so each group needs keys of its own.
        store=distributed.PrefixStore(f"invscat/{next(_GROUP_INDICES)}", _connect_store()),
        rank=get_rank(),
        world_size=get_process_count(),
        device_id=device if is_cuda else None,
    )
    try:
        yield
    finally:
        distributed.destroy_process_group()


@cache
def _connect_store() -> distributed.Store:
    store: distributed.Store = next(distributed.rendezvous("env://"))[0]
    return store


@contextmanager
def synchronize_on_exit() -> Iterator[None]:
    """No process leaves the block before all have reached its end, whatever the default group's timeout."""
    if get_process_count() == 1:
        yield
        return
    group = distributed.new_group(backend="gloo", timeout=_BARRIER_TIMEOUT)
    # Only a process outside the new group gets an integer, and this group holds all of them.
    assert isinstance(group, distributed.ProcessGroup)
    try:
        yield
        group.barrier().wait()
    finally:
        distributed.destroy_process_group(group)
