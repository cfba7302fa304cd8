"""The methods that can be trained, with the default options of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from invscat.errors import InputError
from invscat.learning.models.model_card import ARCHITECTURE_KEYS, Architecture, NetworkKind
from invscat.learning.training.config import OptimizationConfig, SamplingAndLossConfig, TrainingConfig

type _Options = Mapping[str, object]


@dataclass(frozen=True)
class Preset:
    """The defaults for the sections of a `TrainingConfig`. They are empirical, unless a paper is named."""

    kind: NetworkKind
    optimization: _Options
    sampling: _Options
    architecture: _Options = field(default_factory=dict)


_GENEISP_LOSSES = ("current", "permittivity", "scattering")
# The relative RMSE, by which images are scored, replaces the paper's squared error of the permittivity.
_FAST_GENEISP_LOSSES = ("current", "relative", "scattering")
_MLP_ARCHITECTURE = {"width": 256, "depth": 8}
_UNET_ARCHITECTURE = {"channels": 64, "depth": 2}
_UNET_OPTIMIZATION = {"batch": 8, "rate": 4e-3}
# Section 4.1 of the hybrid-input paper, which gives no architecture.
_HYBRID_OPTIMIZATION = {"epochs": 40, "batch": 8, "rate": 1e-3, "optimizer": "adam", "decay": "exponential"}
_HYBRID_SAMPLING = {"shuffled": True, "validation": 16}
_HYBRID_ARCHITECTURE = {"channels": 32, "depth": 2}

PRESETS = {
    "direct": Preset("direct", {"batch": 128, "rate": 2e-3}, {"damaged": 1 / 16, "validation": 1000}),
    "geneisp": Preset(
        "geneisp",
        {"batch": 128, "rate": 2e-3},
        {"losses": _FAST_GENEISP_LOSSES, "damaged": 1 / 8, "sources": 1, "validation": 64},
        {"components": 224, "width": 192, "depth": 3, "channels": 16, "blocks": 1},
    ),
    "geneisp-mlp": Preset(
        "geneisp-mlp",
        {"batch": 256, "rate": 2e-3},
        {"losses": _GENEISP_LOSSES, "sampled": 8, "validation": 8},
        _MLP_ARCHITECTURE,
    ),
    # Appendix B.3. The paper clips at 1e-4, on a loss that is 1000 times smaller.
    "geneisp-paper": Preset(
        "geneisp-mlp",
        {"epochs": 300, "batch": 32, "rate": 1e-3, "optimizer": "adam", "decay": "steps", "clip": 0.1},
        {"losses": _GENEISP_LOSSES, "noise": 0.05, "validation": 8},
        {**_MLP_ARCHITECTURE, "whitened": False, "guard": 1e-9},
    ),
    "bps": Preset("unet", _UNET_OPTIMIZATION, {"validation": 16}, _UNET_ARCHITECTURE),
    "pgan": Preset(
        "unet",
        _UNET_OPTIMIZATION,
        {"losses": ("permittivity", "adversarial"), "validation": 16},
        _UNET_ARCHITECTURE,
    ),
    "physics-net": Preset(
        "unet",
        _UNET_OPTIMIZATION,
        {"losses": ("permittivity", "current"), "sources": 2, "validation": 16},
        _UNET_ARCHITECTURE,
    ),
    "bp-dsm": Preset("hybrid", _HYBRID_OPTIMIZATION, _HYBRID_SAMPLING, _HYBRID_ARCHITECTURE),
    "bp-unet": Preset(
        "hybrid", _HYBRID_OPTIMIZATION, _HYBRID_SAMPLING, {**_HYBRID_ARCHITECTURE, "indicator": False}
    ),
}
_LENGTH_KEYS = ("minutes", "steps", "epochs")
# The documented length, for presets that have none of their own.
_DEFAULT_MINUTES = 10


def resolve_training_config(
    method: str, architecture: _Options, optimization: _Options, sampling: _Options
) -> TrainingConfig:
    """Return the preset of `method` with overrides. None in `optimization` or `sampling` overrides nothing.

    Raises:
        InputError: for an unknown method, or an option that is invalid for it.
    """
    preset = PRESETS.get(method.lower())
    if preset is None:
        raise InputError(f"unknown method '{method}' to train. Use {', '.join(PRESETS)}.")
    return TrainingConfig(
        method=method.lower(),
        kind=preset.kind,
        architecture=_resolve_architecture(method, preset, architecture),
        sampling=_resolve_sampling(preset, _drop_none_values(sampling)),
        optimization=_resolve_optimization(preset, _drop_none_values(optimization)),
    )


def _drop_none_values(options: _Options) -> _Options:
    return {key: value for key, value in options.items() if value is not None}


def _resolve_architecture(method: str, preset: Preset, overrides: _Options) -> Architecture:
    lowercase_overrides = {key.lower(): value for key, value in overrides.items()}
    architecture = Architecture.parse({**preset.architecture, **lowercase_overrides})
    valid_keys = ARCHITECTURE_KEYS[preset.kind]
    invalid_keys = architecture.model_fields_set - set(valid_keys)
    if invalid_keys:
        raise InputError(
            f"{method} has no size '{min(invalid_keys)}'. Its `architecture=` takes {', '.join(valid_keys)}."
        )
    return architecture


def _resolve_sampling(preset: Preset, overrides: _Options) -> SamplingAndLossConfig:
    config = SamplingAndLossConfig.parse({**preset.sampling, **overrides})
    is_geneisp = preset.kind in ("geneisp", "geneisp-mlp")
    is_valid_choice = is_geneisp and config.needs_currents and "adversarial" not in config.losses
    if "losses" in overrides and not is_valid_choice:
        raise InputError(
            f"`losses=` is {', '.join(config.losses)}, but only GenEISP has losses to choose: current, and "
            "optionally permittivity, relative or scattering."
        )
    return config


def _resolve_optimization(preset: Preset, overrides: _Options) -> OptimizationConfig:
    defaults = dict(preset.optimization)
    if overrides.keys() & _LENGTH_KEYS:
        defaults.update(dict.fromkeys(_LENGTH_KEYS))
    elif not defaults.keys() & _LENGTH_KEYS:
        defaults["minutes"] = _DEFAULT_MINUTES
    return OptimizationConfig.parse({**defaults, **overrides})
