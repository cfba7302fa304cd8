"""The differentiable forward model of a setup."""

from typing import Annotated

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import Field
from torch import Tensor

from invscat.errors import InputError
from invscat.io.setup_files import SetupSource, load_setup
from invscat.linalg.backend import Backend, DeviceSource, isolate_torch_state
from invscat.physics.scattering_operators import ScatteringOperators
from invscat.problem.arguments import CellCounts, validate_arguments
from invscat.problem.array_validation import to_numeric_array

type RelativeTolerance = Annotated[float, Field(gt=0, lt=1, strict=True)]


class Physics:
    """Maps material tensors to scattered fields, with derivatives of any order in both modes of autograd.

    Args:
        setup: a TOML file, a preset's name, a mapping or a `Setup`.
        cells: the cell count along the longest side, or along each of x, y(, z); by default the setup's.
        precision: "single" or "double".
        device: "cpu", "cuda" or "cuda:N".
        tolerance: the relative residual of each solve; by default 1e-4 in single and 1e-9 in double.

    Attributes:
        waves: the operators at each frequency.
    """

    @isolate_torch_state()
    @torch.inference_mode(False)  # Autograd cannot use tensors that were created in inference mode.
    @validate_arguments
    def __init__(
        self,
        setup: SetupSource,
        *,
        cells: CellCounts | None = None,
        precision: str = "single",
        device: DeviceSource = "cpu",
        tolerance: RelativeTolerance | None = None,
    ) -> None:
        self.setup = load_setup(setup)
        self.tolerance = tolerance
        self.backend = Backend.from_names(precision, device)
        if cells is None:
            self.grid = self.setup.get_image_grid()
        else:
            self.grid = self.setup.domain.create_tiling_grid(self.setup.domain.resolve_cell_count(cells))
        self.waves = [
            ScatteringOperators(self.setup, medium, self.grid, self.backend)
            for medium in self.setup.get_media()
        ]

    @isolate_torch_state()
    def __call__(
        self, permittivity: Tensor | ArrayLike, conductivity: Tensor | ArrayLike | None = None
    ) -> Tensor:
        """Return `scattered[(scene,) frequency, transmitter, receiver]` for every pair.

        Args:
            permittivity: relative. An image, (B, *cells) for B scenes, or (B, C, *cells) with one
                component for each of `setup.components`.
            conductivity: in S/m, in any of those shapes; by default the background's.

        Raises:
            InputError: for values that are not real and finite, or whose shape does not match the grid.
            ConvergenceError: if a solve, or later its adjoint, does not converge.
        """
        permittivity = self._to_real_tensor(permittivity, "permittivity")
        is_single_image = permittivity.ndim == self.grid.ndim
        permittivity = self._reshape_to_batch(permittivity, "permittivity")
        if conductivity is not None:
            conductivity = self._to_real_tensor(conductivity, "conductivity")
            conductivity = self._reshape_to_batch(conductivity, "conductivity")
            scene_counts = (len(permittivity), len(conductivity))
            if len(permittivity) != len(conductivity) and 1 not in scene_counts:
                raise InputError(
                    f"`permittivity` has {len(permittivity)} scenes and `conductivity` has "
                    f"{len(conductivity)}. Give equal scene counts, or one scene to broadcast."
                )
        fields = []
        for operators in self.waves:
            background_conductivity = permittivity.new_tensor(operators.medium.conductivity)
            contrast = operators.medium.compute_contrast(
                permittivity, background_conductivity if conductivity is None else conductivity
            )
            fields.append(operators.solve_scattered_fields(contrast, self.tolerance))
        scattered = torch.stack(fields, dim=1)
        return scattered[0] if is_single_image and len(scattered) == 1 else scattered

    def _to_real_tensor(self, values: Tensor | ArrayLike, name: str) -> Tensor:
        """Return `values` on the backend, or raise `InputError` unless they are real and finite."""
        if not isinstance(values, Tensor):
            array = to_numeric_array(values, name)
            # The cast gives PyTorch a dtype and a byte order that it supports.
            values = torch.from_numpy(array.astype(complex if np.iscomplexobj(array) else float, order="C"))
        if values.layout != torch.strided or values.is_meta or values.numel() == 0:
            raise InputError(f"`{name}` is an empty, sparse or meta tensor. Give a dense tensor with values.")
        if values.is_complex():
            raise InputError(
                f"`{name}` is complex. Give real values, with the loss as `conductivity` in S/m."
            )
        tensor = self.backend.to_real(values)
        # Under `vmap`, only the unwrapped tensor can decide a branch.
        if not torch.func.debug_unwrap(tensor).isfinite().all():
            raise InputError(f"`{name}` contains NaN or infinity. Give finite values.")
        return tensor

    def _reshape_to_batch(self, values: Tensor, name: str) -> Tensor:
        """Return `values` as (B, C or 1, *cells), or raise `InputError`."""
        component_count = len(self.setup.components)
        batch_shape = tuple(values.shape[: -self.grid.ndim])
        has_valid_components = batch_shape[1:] in ((), (1,), (component_count,))
        if tuple(values.shape[-self.grid.ndim :]) != self.grid.shape or not has_valid_components:
            raise InputError(
                f"`{name}` has shape {tuple(values.shape)}; expected {self.grid.shape}, after optional axes "
                f"of scenes and of {component_count} component(s). Pass `cells=` for another grid."
            )
        scene_count = batch_shape[0] if batch_shape else 1
        return values.reshape(scene_count, -1, *self.grid.shape)
