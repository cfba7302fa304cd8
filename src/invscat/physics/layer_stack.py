"""The reflection and transmission of each mode by the layers of a circular or plane boundary.

The scalar u is E_z in TM and H_z in TE. Across a face, u and its flux p ∂u/∂s are continuous, with p = 1 in
TM and p = 1 / k² in TE. A solution's admittance is its flux over u.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from invscat.physics.boundary_geometry import Geometry, Orders
from invscat.problem.array_types import ComplexArray, FloatArray


class _FaceSolution(NamedTuple):
    """Each mode's u and flux at a face, up to a common factor, and u at the far face over that at this."""

    value: ComplexArray | float
    flux: ComplexArray | float
    transmission: ComplexArray | float


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerStack:
    """The media between and around `faces`, which are ascending normal coordinates in metres.

    Attributes:
        wavenumbers: in rad/m, of the inside, each layer and, unless it is metal, the outside.
    """

    geometry: Geometry
    faces: FloatArray
    wavenumbers: list[complex]
    is_metal: bool
    is_scalar: bool

    def get_wavenumber(self, is_outside: bool) -> complex:
        return self.wavenumbers[-1 if is_outside else 0]

    def compute_face_response(
        self, orders: Orders, is_source_outside: bool, is_point_outside: bool
    ) -> ComplexArray:
        """Return the one-dimensional Green's function (M,) on the faces, less that of a uniform medium.

        That function is 1 / (Y₋ - Y₊), where Y is the admittance of the solution on each side of a source.
        """
        is_outside = is_source_outside and is_point_outside
        own_admittance = self._compute_face_admittance(orders, is_outside, is_outgoing=is_outside)
        load = self._compute_load(orders, is_outgoing=not is_outside)
        total = load.value / (own_admittance * load.value - load.flux)
        if is_source_outside != is_point_outside:
            return total * load.transmission
        uniform_admittance = self._compute_face_admittance(orders, is_outside, is_outgoing=not is_outside)
        reflected = total - 1 / (own_admittance - uniform_admittance)
        return -reflected if is_outside else reflected

    def _compute_load(self, orders: Orders, *, is_outgoing: bool) -> _FaceSolution:
        """Return the outgoing solution at the inner face, or else the regular solution at the outer face."""
        if is_outgoing and self.is_metal:
            solution = _FaceSolution(0.0, 1.0, 0.0) if self.is_scalar else _FaceSolution(1.0, 0.0, 0.0)
        else:
            admittance = self._compute_face_admittance(orders, is_outgoing, is_outgoing=is_outgoing)
            solution = _FaceSolution(1.0, admittance, 1.0)
        # The recursion starts at the layer furthest from the source.
        step = -1 if is_outgoing else 1
        for index in range(len(self.faces) - 1)[::step]:
            far_face, near_face = self.faces[index : index + 2][::step]
            solution = self._cross_layer(orders, self.wavenumbers[index + 1], near_face, far_face, solution)
        return solution

    def _cross_layer(
        self, orders: Orders, wavenumber: complex, near_face: float, far_face: float, load: _FaceSolution
    ) -> _FaceSolution:
        """Return the solution at `near_face`, given `load` at `far_face`.

        Each of the two waves in the layer is 1 on the face that it leaves, so that neither overflows.
        """
        is_outgoing = far_face > near_face
        faces = np.array([near_face, far_face])
        forward_ratio, (forward_near, forward_far) = self._propagate(orders, wavenumber, faces, is_outgoing)
        backward_ratio, (backward_far, backward_near) = self._propagate(
            orders, wavenumber, faces[::-1], not is_outgoing
        )
        reflection = (load.flux - forward_far * load.value) / (backward_far * load.value - load.flux)
        returned = reflection * forward_ratio * backward_ratio
        transmission = load.transmission * forward_ratio * (1 + reflection) / (1 + returned)
        return _FaceSolution(1 + returned, forward_near + returned * backward_near, transmission)

    def _compute_face_admittance(
        self, orders: Orders, is_outside: bool, *, is_outgoing: bool
    ) -> ComplexArray:
        """Return the admittance (M,) of a wave in the medium on one side, at that side's face."""
        face = self.faces[-1 if is_outside else 0]
        _, admittances = self._propagate(
            orders, self.get_wavenumber(is_outside), np.array([face]), is_outgoing
        )
        return admittances[0]

    def _propagate(
        self, orders: Orders, wavenumber: complex, faces: FloatArray, is_outgoing: bool
    ) -> tuple[ComplexArray, ComplexArray]:
        """Return one wave's u at the last face over that at the first, and its admittances (face, M)."""
        waves = self.geometry.compute_waves(wavenumber, orders, faces, is_outgoing=is_outgoing)
        flux_factor = self.geometry.compute_scale_factors(faces) * (1 if self.is_scalar else wavenumber**-2)
        return waves.values[:, -1], (flux_factor * waves.log_derivatives).T
