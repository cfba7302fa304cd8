from .api.batch import reconstruct_batch as reconstruct_batch
from .api.demo import demo as demo
from .api.design import design as design
from .api.info import info as info
from .api.init import init as init
from .api.operations import calibrate as calibrate
from .api.operations import reconstruct as reconstruct
from .api.operations import simulate as simulate
from .api.physics import Physics as Physics
from .api.pipeline import Pipeline as Pipeline
from .api.plot import export as export
from .api.plot import plot as plot
from .api.train import dataset as dataset
from .api.train import train as train
from .api.watch import watch as watch
from .benchmarking.runner import benchmark as benchmark
from .errors import ConvergenceError as ConvergenceError
from .errors import InputError as InputError
from .errors import InvscatError as InvscatError
from .inversion.driver import IterationDriver as IterationDriver
from .inversion.inverse_problem import InverseProblem as InverseProblem
from .inversion.method import Estimate as Estimate
from .inversion.method import IterativeMethod as IterativeMethod
from .inversion.method import Method as Method
from .inversion.methods.back_propagation import BackPropagation as BackPropagation
from .inversion.methods.contrast_source import ContrastSourceInversion as ContrastSourceInversion
from .inversion.methods.direct_sampling import DirectSampling as DirectSampling
from .inversion.methods.gauss_newton import GaussNewton as GaussNewton
from .inversion.methods.subspace_optimization import SubspaceOptimization as SubspaceOptimization
from .inversion.methods.subspace_optimization import (
    TwofoldSubspaceOptimization as TwofoldSubspaceOptimization,
)
from .inversion.regularization.regularizer import Regularizer as Regularizer
from .inversion.regularization.regularizer import Tikhonov as Tikhonov
from .io.formats import write as write
from .io.setup_files import load_setup as load_setup
from .learning.models.img_interiors import ImgInteriors as ImgInteriors
from .learning.models.model import Model as Model
from .learning.models.pretrained import load_model as load_model
from .learning.models.universal.model import UniversalModel as UniversalModel
from .preprocessing.reading import read as read
from .problem.detected_object import DetectedObject as DetectedObject
from .problem.findings import Finding as Finding
from .problem.measurement import Measurement as Measurement
from .problem.result import Result as Result
from .problem.scan import Scan as Scan
from .problem.setup import Setup as Setup

__version__: str
