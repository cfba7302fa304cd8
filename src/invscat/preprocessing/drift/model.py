"""How a drift of the background and of the gains changes a scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.preprocessing.calibration.masking import find_direct_wave_nulls
from invscat.preprocessing.drift.background import (
    compute_echo_delays,
    differentiate_scene_fields,
    get_wavenumbers,
)
from invscat.problem.array_types import ComplexArray, FloatArray
from invscat.problem.material import Material
from invscat.problem.ports import find_reciprocal_antennas
from invscat.problem.setup import Setup

# The terms of a drift. Those after the first two are the gains of single ports.
BACKGROUND = slice(0, 1)
COMMON_GAIN = slice(1, 2)
PORT_GAINS = slice(2, None)
# Each term is complex, and has two functions of frequency for its real part and two for its imaginary part.
COEFFICIENT_COUNT = 4
# The cost is cubic in the port count. In a larger rig only the common gain is fitted.
_MAX_PORT_COUNT = 128
# The relative change of permittivity for a finite difference: far above round-off, far below a resonance.
_PERMITTIVITY_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class DriftModel:
    """A later scan G (E₀ + ΔE + Φ S), from the reference's total fields E₀ and an object's echo S.

    G is the product of the changes of a pair's gains. ΔE is the change of the reference's fields in the
    changed background, and Φ the extra delay and loss on the way to the domain's centre and back. A drift is
    given by its coefficients (term, `COEFFICIENT_COUNT`). Fields are (F, T, R).

    Attributes:
        reference_fields: E₀, calibrated: the direct wave plus `baseline_fields`.
        baseline_fields: the scattered fields of `baseline`, the scene during the reference scan, or 0.
    """

    setup: Setup
    reference_fields: ComplexArray
    baseline_fields: ComplexArray
    baseline: Material | None

    @cached_property
    def port_incidence(self) -> FloatArray:
        """(port, T, R), how often each pair passes through each port.

        An antenna that both sends and receives has one cable, and so one gain.
        """
        transmitter_count = self.setup.transmitters.count
        transmitter_ports = np.arange(transmitter_count)
        receiver_ports = transmitter_count + np.arange(self.setup.receivers.count)
        antennas = find_reciprocal_antennas(self.setup)
        receiver_ports[antennas.receivers] = antennas.transmitters
        ports = np.union1d(transmitter_ports, receiver_ports)[:, None, None]
        if len(ports) > _MAX_PORT_COUNT:
            ports = ports[:0]
        return (ports == transmitter_ports[:, None]).astype(float) + (ports == receiver_ports)

    @property
    def term_count(self) -> int:
        return PORT_GAINS.start + len(self.port_incidence)

    @cached_property
    def center_index(self) -> int:
        """The index of the median frequency."""
        return int(np.argsort(self.setup.frequencies)[len(self.setup.frequencies) // 2])

    @cached_property
    def spectra(self) -> ComplexArray:
        """(F, term, `COEFFICIENT_COUNT`), the value of each coefficient's function at each frequency.

        A gain's logarithm is linear in frequency, as for a cable. The relative change of the background has
        the loss of a conductivity, which falls with frequency, and that of a relaxation, which rises.
        """
        ratios = np.array(self.setup.frequencies) / self.setup.frequencies[self.center_index]
        ones = np.ones_like(ratios)
        gain = np.stack([ones, ratios - 1, 1j * ones, 1j * (ratios - 1)], axis=-1)
        spectra = np.repeat(gain[:, None], self.term_count, axis=1)
        spectra[:, BACKGROUND] = np.stack([ones, ratios - 1, 1j / ratios, 1j * ratios], axis=-1)[:, None]
        return spectra

    def compute_terms(self, coefficients: FloatArray) -> ComplexArray:
        """Return (F, term): the change of the complex permittivity, and the logarithms of the gains."""
        terms: ComplexArray = (self.spectra * coefficients).sum(axis=-1)
        terms[:, BACKGROUND] *= self._permittivity_scale
        return terms

    def remove_drift(self, changes: ComplexArray, coefficients: FloatArray) -> ComplexArray:
        """Return the echo S in `changes`, the later scan minus E₀."""
        drifted_reference, echo_factors = self._apply_drift(
            coefficients, self._get_baseline_slope(coefficients)
        )
        echo: ComplexArray = (changes - (drifted_reference - self.reference_fields)) / echo_factors
        return echo

    def compute_patterns(self, coefficients: FloatArray) -> ComplexArray:
        """Return (2, F, T, R), the false echo per unit of the background's and of a gain's first coefficient.

        The drift's effect on the true echo is left out. A fit would use it to shrink any strong echo.
        """
        stepped = coefficients.copy()
        stepped[BACKGROUND, 0] += _PERMITTIVITY_STEP
        baseline_slope = self._get_baseline_slope(coefficients)
        drifted_reference, echo_factors = self._apply_drift(coefficients, baseline_slope)
        derivative = (self._apply_drift(stepped, baseline_slope)[0] - drifted_reference) / _PERMITTIVITY_STEP
        patterns: ComplexArray = np.array([derivative, drifted_reference]) / echo_factors
        return patterns

    def _apply_drift(
        self, coefficients: FloatArray, baseline_slope: ComplexArray | float
    ) -> tuple[ComplexArray, ComplexArray]:
        """Return G (E₀ + ΔE) and G Φ."""
        terms = self.compute_terms(coefficients)
        gains = np.exp(
            terms[:, COMMON_GAIN, None] + np.tensordot(terms[:, PORT_GAINS], self.port_incidence, 1)
        )
        wavenumbers = self._compute_wavenumbers(terms[:, BACKGROUND].ravel())
        delays = compute_echo_delays(self.setup, wavenumbers)
        direct_change = self._direct_wave_scales * (
            self._compute_direct_wave(wavenumbers) - self._direct_wave
        )
        baseline_fields = delays * (self.baseline_fields + terms[:, BACKGROUND, None] * baseline_slope)
        change = direct_change + (baseline_fields - self.baseline_fields)
        return gains * (self.reference_fields + change), gains * delays

    def _get_baseline_slope(self, coefficients: FloatArray) -> ComplexArray | float:
        """Return `differentiate_scene_fields`, or 0 until the background drifts: it takes two simulations."""
        return self._baseline_slope if coefficients[BACKGROUND].any() else 0.0

    @cached_property
    def _baseline_slope(self) -> ComplexArray | float:
        return 0.0 if self.baseline is None else differentiate_scene_fields(self.baseline, self.setup)

    def _compute_wavenumbers(self, permittivity_changes: ComplexArray) -> ComplexArray:
        wavenumbers: ComplexArray = self._wavenumbers * np.sqrt(
            1 + permittivity_changes / self._permittivities
        )
        return wavenumbers

    def _compute_direct_wave(self, wavenumbers: ComplexArray) -> ComplexArray:
        if np.array_equal(wavenumbers, self._wavenumbers):
            return self._direct_wave
        return compute_direct_coupling(self.setup, wavenumbers)

    @cached_property
    def _direct_wave(self) -> ComplexArray:
        return compute_direct_coupling(self.setup)

    @cached_property
    def _direct_wave_scales(self) -> ComplexArray:
        """The measured direct wave over the ideal one, which differ in a rig with undescribed parts."""
        is_null = find_direct_wave_nulls(self.setup, self._direct_wave)
        return np.where(is_null, 1, (self.reference_fields - self.baseline_fields) / self._direct_wave)

    @cached_property
    def _wavenumbers(self) -> ComplexArray:
        return get_wavenumbers(self.setup)

    @cached_property
    def _permittivities(self) -> ComplexArray:
        return np.array(list(map(self.setup.background.compute_complex_permittivity, self.setup.frequencies)))

    @property
    def _permittivity_scale(self) -> float:
        return float(abs(self._permittivities[self.center_index]))
