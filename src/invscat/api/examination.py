"""What `info` says of items that it checks against the physics, or reads with PyTorch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from invscat.api.descriptions import Description, describe_scan, summarize_setup
from invscat.api.sources import StoredModel
from invscat.diagnostics.data_checks import check_image_grid
from invscat.diagnostics.fault_diagnosis import diagnose_measurement
from invscat.inversion.frequency_data import compute_expected_misfit
from invscat.learning.datasets.storage import DataSet
from invscat.learning.models.model import Model
from invscat.learning.models.pretrained import AnyCard, AnyModel
from invscat.learning.models.universal.model import UniversalCard, UniversalModel
from invscat.linalg.backend import isolate_torch_state
from invscat.preprocessing.calibration.reference_scan import fit_calibration
from invscat.preprocessing.loading import MeasurementLoader
from invscat.problem.measurement import Measurement
from invscat.problem.ports import assign_port_numbers
from invscat.problem.scan import Scan
from invscat.problem.setup import Setup


@isolate_torch_state()
def examine_contents(
    contents: Scan | Measurement | Setup | DataSet | AnyModel | StoredModel, loader: MeasurementLoader
) -> Description:
    match contents:
        case Scan(is_raw=True) if loader.setup is not None and loader.calibration is None:
            return _describe_as_reference(contents, loader.setup)
        case Scan() | Measurement():
            log_residuals = loader.calibration.log_residuals if loader.calibration else None
            return replace(
                _describe_measurement(loader.calibrate_contents(contents)), log_residuals=log_residuals
            )
        case Setup():
            return Description({"kind": "setup", **summarize_setup(contents)}, check_image_grid(contents))
        case DataSet():
            return _describe_dataset(contents)
        case Model() | UniversalModel():
            return _describe_models([contents.card])
        case StoredModel():
            return _describe_models(contents.read_cards())


def _describe_as_reference(scan: Scan, setup: Setup) -> Description:
    """Examine raw values as a scan of the empty rig. An object changes them little."""
    setup = scan.snap_frequencies(setup)
    values = scan.extract_fields(setup).reshape(-1, *setup.shape)[0]
    calibration = fit_calibration(assign_port_numbers(setup, scan.get_port_numbers(setup)), values)
    findings = [
        replace(finding, text=f"if this scan is of the empty rig: {finding.text}")
        for finding in calibration.findings
    ]
    properties = {
        **describe_scan(scan).properties,
        **summarize_setup(setup),
        "as_a_reference": calibration.steps[-1],
    }
    return Description(properties, findings + check_image_grid(setup), values, calibration.log_residuals)


def _describe_measurement(measurement: Measurement) -> Description:
    """Describe a measurement. Of many scenes, the first is examined."""
    first_scene = measurement.select_scene(0)
    frequency_data, findings = diagnose_measurement(first_scene)
    properties = {
        "kind": "measurement",
        **summarize_setup(first_scene.setup),
        "scenes": measurement.scene_count,
        "measured_values": int(np.isfinite(first_scene.scattered).sum()),
        "provenance": dict(measurement.provenance),
        "noise": [data.noise_model.noise for data in frequency_data],
        "expected_misfit": compute_expected_misfit(frequency_data) if frequency_data else None,
        "outliers": [
            [data.medium.frequency, *pair]
            for data in frequency_data
            for pair in np.argwhere(data.outlier_mask).tolist()
        ],
    }
    return Description(properties, findings, first_scene.scattered)


def _describe_dataset(dataset: DataSet) -> Description:
    properties = {
        "kind": "data set",
        **summarize_setup(dataset.setup),
        "scenes": len(dataset),
        "arrays": list(dataset.arrays),
        "recipe": dataset.config.model_dump(mode="json", exclude_none=True),
    }
    return Description(properties, check_image_grid(dataset.setup))


def _describe_models(cards: Sequence[AnyCard]) -> Description:
    """Describe the last of the models under one name, and list the setups of all."""
    card = cards[-1]
    card_values = card.model_dump(mode="json", exclude={"setup", "curve"}, exclude_none=True)
    network = card_values.pop("kind")
    if isinstance(card, UniversalCard):
        return Description({"kind": "model", "network": network, **card_values})
    setups = [item.setup for item in cards if not isinstance(item, UniversalCard)]
    return Description(
        {
            "kind": "model",
            **summarize_setup(card.setup),
            "network": network,
            "trained_modes": [setup.mode for setup in setups],
            "trained_transmitters": [setup.transmitters.count for setup in setups],
            **card_values,
        }
    )
