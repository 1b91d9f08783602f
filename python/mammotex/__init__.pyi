from .api.adapt import adapt
from .api.analyse import Finding, analyse
from .api.batch_command import Prediction, Segmentation
from .api.compare import compare
from .api.demo import demo
from .api.evaluate import evaluate
from .api.extract import Extraction, extract
from .api.inspect import inspect
from .api.predict import predict
from .api.recipes import load_recipe
from .api.rerun import Rerun, rerun
from .api.segment import segment
from .api.train import train
from .api.validate import validate
from .batch.tables import Result
from .errors import (
    ClusterError,
    DataError,
    ImageError,
    MammotexError,
    ModelError,
    OutputError,
    PluginError,
    RecipeError,
    Unsuitable,
    UsageError,
)
from .imaging.mammogram import Mammogram
from .imaging.masks import Masks
from .imaging.phantoms import phantom
from .io.loading import read_mammogram
from .learning.decision_functions import Decision, Linear
from .learning.estimators import Classifier, Selector
from .learning.ordinal import Ordinal
from .learning.selectors import DPS, FIR, RFE, RankingSelector
from .learning.svm import SVM
from .model.model import Model, load_model
from .model.summary import Training
from .plugins.hooks import hookimpl
from .plugins.registry import list_plugins, load_plugin, register, unregister
from .preprocess.preprocessor import Preprocessor
from .recipes.loading import list_recipes
from .recipes.schema import Recipe
from .runtime import backends, kernels
from .segmentation.dense_tissue import DenseTissue
from .segmentation.regions import RegionPicker
from .segmentation.segmenter import Segmenter
from .study.results import Comparison, Evaluation
from .study.transformer import Features
from .texture.descriptors import Descriptor
from .texture.encodings import LBP, LQP, LSP, LTP, Encoding, Interval
from .texture.mappings import CodeMapping
from .texture.matrices import glcm, glrlm
from .texture.operator import Operator
from .texture.region import Region
from .texture.skimage import local_binary_pattern
from .texture.spatial import k_inhom, k_spectrum
from .texture.topologies import Circle, Ellipse, Hyperbola, Parabola, Topology

__version__: str
__all__ = [
    "DPS",
    "FIR",
    "LBP",
    "LQP",
    "LSP",
    "LTP",
    "RFE",
    "SVM",
    "Circle",
    "Classifier",
    "ClusterError",
    "CodeMapping",
    "Comparison",
    "DataError",
    "Decision",
    "DenseTissue",
    "Descriptor",
    "Ellipse",
    "Encoding",
    "Evaluation",
    "Extraction",
    "Features",
    "Finding",
    "Hyperbola",
    "ImageError",
    "Interval",
    "Linear",
    "Mammogram",
    "MammotexError",
    "Masks",
    "Model",
    "ModelError",
    "Operator",
    "Ordinal",
    "OutputError",
    "Parabola",
    "PluginError",
    "Prediction",
    "Preprocessor",
    "RankingSelector",
    "Recipe",
    "RecipeError",
    "Region",
    "RegionPicker",
    "Rerun",
    "Result",
    "Segmentation",
    "Segmenter",
    "Selector",
    "Topology",
    "Training",
    "Unsuitable",
    "UsageError",
    "adapt",
    "analyse",
    "backends",
    "compare",
    "demo",
    "evaluate",
    "extract",
    "glcm",
    "glrlm",
    "hookimpl",
    "inspect",
    "k_inhom",
    "k_spectrum",
    "kernels",
    "list_plugins",
    "list_recipes",
    "load_model",
    "load_plugin",
    "load_recipe",
    "local_binary_pattern",
    "phantom",
    "predict",
    "read_mammogram",
    "register",
    "rerun",
    "segment",
    "train",
    "unregister",
    "validate",
]
