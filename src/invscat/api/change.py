"""The change between two scans, against the image of the earlier one."""

from dataclasses import replace

import numpy as np

from invscat.errors import InputError
from invscat.physics.direct_coupling import compute_direct_coupling
from invscat.preprocessing.drift.background import adopt_drifted_background
from invscat.preprocessing.drift.compensation import compensate_drift
from invscat.preprocessing.drift.fit import DriftFitter
from invscat.preprocessing.drift.model import DriftModel
from invscat.preprocessing.loading import load_scene
from invscat.problem.measurement import Measurement
from invscat.problem.result import Result


def subtract_earlier_scan(later: Measurement, earlier: Measurement, earlier_result: Result) -> Measurement:
    """Return the measurement of the change since `earlier`. Both are calibrated by the same empty scan.

    The earlier scan's own fields are subtracted, so the errors of its image `earlier_result` do not enter
    the difference. They only distort the fields through which the change is seen.

    Raises:
        InputError: if the scans have a baseline already, or `earlier` holds many scenes.
    """
    if later.baseline is not None:
        raise InputError("`subtract=` and `reference_object=` each give the earlier scene. Give only one.")
    if earlier.is_batched:
        raise InputError(f"`subtract=` holds {earlier.scene_count} scenes. Give one earlier scan.")
    # The image is in the earlier scan's own background.
    later = adopt_drifted_background(replace(later, background_drift=earlier.background_drift))
    earlier = adopt_drifted_background(earlier)
    # A reflection's direct wave is infinite, and is not used.
    with np.errstate(all="ignore"):
        total_fields = compute_direct_coupling(earlier.setup) + earlier.scattered
    baseline = load_scene(earlier_result)
    fitter = DriftFitter(DriftModel(earlier.setup, total_fields, earlier.scattered, baseline))
    compensation = compensate_drift(fitter, later.scattered - earlier.scattered, later.model_error)
    return replace(
        later,
        scattered=earlier.scattered + compensation.echoes,
        baseline=baseline,
        baseline_fields=earlier.scattered,
        findings=tuple(dict.fromkeys((*earlier.findings, *later.findings, *compensation.findings))),
        background_drift=None,
    )
