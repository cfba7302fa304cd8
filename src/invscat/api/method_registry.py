"""The methods by name. This module imports none of them, so that the command's help needs no PyTorch."""

METHODS = {
    "gauss-newton": "invscat.inversion.methods.gauss_newton:GaussNewton",
    "csi": "invscat.inversion.methods.contrast_source:ContrastSourceInversion",
    "som": "invscat.inversion.methods.subspace_optimization:SubspaceOptimization",
    "twofold-som": "invscat.inversion.methods.subspace_optimization:TwofoldSubspaceOptimization",
    "img-interiors": "invscat.learning.models.img_interiors:ImgInteriors",
    "bp": "invscat.inversion.methods.back_propagation:BackPropagation",
    "dsm": "invscat.inversion.methods.direct_sampling:DirectSampling",
}
"""Each name's `Method` class, as `pkgutil.resolve_name` takes it."""

RADAR_METHODS = ("das", "dmas")
"""The methods that need no calibration and no field solve, and so no `InverseProblem`."""
