"""A method of your own: projected Landweber iteration, as a function of the `InverseProblem`.

The result has a verdict, files and a picture, like that of any built-in method.
"""

import numpy as np

import invscat


def run_landweber(problem: invscat.InverseProblem) -> invscat.Estimate:
    parameterization = problem.parameterization
    parameters = parameterization.create_zeros()
    for _ in range(60):
        linearization = problem.linearize(parameters)
        if linearization.misfit < problem.expected_misfit:  # The discrepancy principle.
            break
        direction = linearization.compute_negative_gradient()
        step_size = direction.square().sum() / (direction * linearization.apply_hessian(direction)).sum()
        parameters = parameterization.clamp_parameters(parameters + step_size * direction)
    return invscat.Estimate(parameters)


if __name__ == "__main__":
    scene = np.ones((64, 64))
    scene[20:36, 28:44] = 1.3
    measurement = invscat.simulate(scene, "ring16", noise=0.05)
    result = invscat.reconstruct(measurement, method=run_landweber)
    invscat.plot(result, "landweber.png")
    print(f"{result.verdict}: mean permittivity {result.permittivity[22:34, 30:42].mean():.3f}")
