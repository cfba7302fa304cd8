"""The device, precision and global PyTorch state with which tensors are computed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from invscat.errors import InputError
from invscat.linalg.host_memory import get_available_memory

type DeviceSource = str | torch.device

_CPU = torch.device("cpu")
_COMPLEX_DTYPES = {"single": torch.complex64, "double": torch.complex128}
# Empirical: far below the discretization error, and far enough above rounding for GMRES to reach.
_DEFAULT_TOLERANCES = {torch.complex64: 1e-4, torch.complex128: 1e-9}


@contextmanager
def isolate_torch_state() -> Iterator[None]:
    """Run with float32 and the CPU as PyTorch's defaults and without autocast, then restore the caller's.

    It is a decorator too: `@isolate_torch_state()`. Only a setting that differs is changed, since the
    default dtype is shared by all threads and a device context slows every operation.
    """
    with ExitStack() as stack:
        if torch.get_default_dtype() != torch.float32:
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Run PyTorch on one thread, so that the rounding of sums does not depend on the core count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Return a context that multiplies in bfloat16 if the hardware does. Emulation is slower than float32."""
    if device.type == "cuda":
        is_supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        # Intel processors gain only with AMX: their AVX-512 takes twice as long as in float32.
        instruction_set = "amx_bf16" if "Intel" in capabilities.get("cpu_name", "") else "avx512_bf16"
        is_supported = bool(capabilities.get(instruction_set))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported)


def get_free_memory_bytes(device: torch.device) -> int:
    """Return how much memory this process can still allocate on `device`."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else get_available_memory()


@dataclass(frozen=True)
class Backend:
    """A complex dtype on a device."""

    dtype: torch.dtype = torch.complex64
    device: torch.device = _CPU

    @classmethod
    def from_names(cls, precision: str = "single", device: DeviceSource = "cpu") -> Self:
        """Return the backend of a user's `precision` and `device`, or raise `InputError`."""
        if str(precision) not in _COMPLEX_DTYPES:
            raise InputError(f"`precision=` is {precision!r}. Use 'single' or 'double'.")
        # Querying CUDA takes time, so it is skipped for the CPU.
        if str(device) != "cpu":
            device_names = _list_device_names()
            if str(device) not in device_names:
                raise InputError(
                    f'`device="{device}"` is not available on this machine. Use {" or ".join(device_names)}.'
                )
        return cls(_COMPLEX_DTYPES[precision], torch.device(device))

    @property
    def real_dtype(self) -> torch.dtype:
        return self.dtype.to_real()

    @property
    def tolerance(self) -> float:
        """The default relative residual of a field solve."""
        return _DEFAULT_TOLERANCES[self.dtype]

    def to_complex(self, values: ArrayLike | Tensor) -> Tensor:
        """Return `values` on the device with the complex dtype. The result may share their memory."""
        return self._to_tensor(values, self.dtype)

    def to_real(self, values: ArrayLike | Tensor) -> Tensor:
        """Return `values` on the device with the real dtype. The result may share their memory."""
        return self._to_tensor(values, self.real_dtype)

    def _to_tensor(self, values: ArrayLike | Tensor, dtype: torch.dtype) -> Tensor:
        if isinstance(values, Tensor):
            return values.to(self.device, dtype)
        # PyTorch supports neither negative strides nor read-only arrays.
        return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(self.device, dtype)


def _list_device_names() -> list[str]:
    if not torch.cuda.is_available():
        return ["cpu"]
    return ["cpu", "cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
