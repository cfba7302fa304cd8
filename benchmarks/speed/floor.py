"""The time that a job spends in PyTorch's own kernels, which no arrangement of them can beat."""

import statistics

from torch.profiler import profile

TRANSFORMS_AND_FACTORS = ("_fft_c2c", "linalg_lu_factor_ex", "linalg_lu_solve")
PRODUCTS = ("mm", "addmm", "bmm", "convolution")


def floor(job, kernels, repeats=3):
    def once():
        with profile() as run:
            job()
        names = [f"aten::{name}" for name in kernels]
        return sum(one.cpu_time_total for one in run.key_averages() if one.key in names) / 1e6

    return statistics.median(once() for _ in range(repeats))
