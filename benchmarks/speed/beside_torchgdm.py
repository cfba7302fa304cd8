"""invscat beside torchgdm, which factorizes the dense matrix of coupled dipoles, in single precision."""

from functools import partial

import numpy as np
import torch
import torchgdm

from benchmarks.speed.mie_comparison import print_comparison

# torchgdm's lengths are in nanometers. The fields do not depend on the unit, so a meter maps to 1000.
_LENGTH_SCALE = 1000
_CELL_COUNTS = (6, 8, 10, 12, 14, 16, 18, 20)


def solve_fields(case, cell_count):
    """Return the fields (source, receiver) of a cubic lattice of dipoles with the sphere's volume."""
    indices = np.indices([cell_count] * 3).reshape(3, -1).T - (cell_count - 1) / 2
    indices = indices[np.linalg.norm(indices, axis=1) <= cell_count / 2]
    step = _LENGTH_SCALE * case.radius * (4 * np.pi / 3 / len(indices)) ** (1 / 3)
    structure = torchgdm.struct3d.StructDiscretized3D(
        torch.tensor(step * indices, dtype=torch.float32),
        torchgdm.materials.MatConstant(case.permittivity),
        step=step,
        radiative_correction=True,
        on_distance_violation="ignore",
    )
    waves = [torchgdm.env.freespace_3d.PlaneWave(e0s=1, e0p=0, inc_angle=angle) for angle in case.angles]
    wavelength = float(np.float32(_LENGTH_SCALE * 2 * np.pi / case.wavenumber))
    environment = torchgdm.env.freespace_3d.EnvHomogeneous3D(env_material=1.0)
    simulation = torchgdm.Simulation(
        [structure], environment, waves, [wavelength], on_distance_violation="ignore"
    )
    simulation.run(verbose=0, progress_bar=False)
    receivers = case.setup.receivers
    positions = torch.tensor(_LENGTH_SCALE * receivers.get_positions(3), dtype=torch.float32)
    fields = simulation.get_nearfield(wavelength, positions, progress_bar=False)["sca"].efield.numpy()
    return np.sum(fields * receivers.get_polarizations("3d"), axis=-1)


def list_solvers(case):
    return [(f"{count} cells", partial(solve_fields, case, count)) for count in _CELL_COUNTS]


def main():
    print_comparison("torchgdm", list_solvers)
