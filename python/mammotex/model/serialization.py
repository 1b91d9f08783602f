"""Conversion between a fitted learner and the arrays of a model file."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mammotex.errors import ModelError
from mammotex.learning.calibration import Calibration
from mammotex.learning.decision_functions import CumulativeLogit, Decision, KernelMachine, Linear
from mammotex.learning.estimators import RefittedClassifier, fit_decision
from mammotex.learning.fitted import FittedLearner
from mammotex.learning.outlier_detection import OutlierDetector
from mammotex.learning.scaling import Scaler
from mammotex.model.archive import Archive
from mammotex.plugins.provenance import get_plugin_origin
from mammotex.plugins.registry import PluginEntry, get_registry
from mammotex.recipes.schema import Recipe


class _Layout(NamedTuple):
    """How one class is stored: `attributes` maps each key in the file to the class's attribute.

    The keys are the file format. The classes and their attributes can be renamed.
    """

    cls: type
    attributes: dict[str, str]

    def to_arrays(self, prefix: str, value: object) -> dict[str, np.ndarray]:
        return {f"{prefix}.{key}": getattr(value, name) for key, name in self.attributes.items()}

    def from_arrays(self, prefix: str, arrays: dict[str, np.ndarray]) -> Any:
        return self.cls(
            **{name: arrays[f"{prefix}.{key}"] for key, name in self.attributes.items()}
        )


_SCALER = _Layout(Scaler, {"mean": "mean", "scale": "scale"})
_CALIBRATION = _Layout(Calibration, {"weights": "weights", "bias": "bias"})
_OUTLIER_DETECTOR = _Layout(
    OutlierDetector, {"axes": "axes", "variances": "variances", "limit": "limit"}
)
_REFITTED_KEY = "Refitted"
# The keys are the values of "decision" in model.json.
_DECISIONS = {
    "Linear": _Layout(Linear, {"weights": "weights", "intercepts": "intercepts"}),
    "Cumulative": _Layout(CumulativeLogit, {"weights": "weights", "cuts": "cuts"}),
    "KernelMachine": _Layout(
        KernelMachine,
        {
            "kernel": "kernel",
            "vectors": "vectors",
            "coefficients": "coefficients",
            "intercepts": "intercepts",
            "sides": "class_signs",
        },
    ),
    _REFITTED_KEY: _Layout(RefittedClassifier, {"X": "X", "y": "y"}),
}


def get_decision_key(decision: Decision) -> str:
    """Return the name under which a model file stores the type of `decision`."""
    for key, layout in _DECISIONS.items():
        if type(decision) is layout.cls:
            return key
    raise ModelError(
        f"The classifier's export() returned a {type(decision).__name__}. Return a "
        "mammotex.Linear, or remove the method."
    )


def serialize_learner(fitted: FittedLearner) -> dict[str, np.ndarray]:
    """Return the learner's arrays by key. A classifier without `export` stores its training set."""
    decision_layout = _DECISIONS[get_decision_key(fitted.decision)]
    return {
        "columns": fitted.columns,
        **decision_layout.to_arrays("decision", fitted.decision),
        **_SCALER.to_arrays("scaler", fitted.scaler),
        **_CALIBRATION.to_arrays("calibration", fitted.calibration),
        **_OUTLIER_DETECTOR.to_arrays("range", fitted.outlier_detector),
        **({} if fitted.merging is None else {"merging": fitted.merging}),
    }


def deserialize_learner(archive: Archive, recipe: Recipe) -> FittedLearner:
    description, arrays = archive
    if description["decision"] == _REFITTED_KEY:
        decision = _refit_classifier(recipe, archive)
    else:
        decision = _DECISIONS[description["decision"]].from_arrays("decision", arrays)
    return FittedLearner(
        arrays["columns"],
        _SCALER.from_arrays("scaler", arrays),
        decision,
        _CALIBRATION.from_arrays("calibration", arrays),
        _OUTLIER_DETECTOR.from_arrays("range", arrays),
        description["chosen"],
        merging=arrays.get("merging"),
    )


def _refit_classifier(recipe: Recipe, archive: Archive) -> Decision:
    from mammotex.recipes.search import build_search_space

    parameters = {
        key.removeprefix("classifier."): value
        for key, value in archive.description["chosen"].items()
        if key.startswith("classifier.")
    }
    search_space = build_search_space("classifier", recipe.classifier, {})
    classifier = search_space.create_estimator(parameters, archive.description["about"]["seed"])
    return fit_decision(classifier, archive.arrays["decision.X"], archive.arrays["decision.y"])


def describe_required_plugins(entries: list[PluginEntry]) -> list[dict[str, str]]:
    """Return the package or file name of each plugin that is not built in. No path is stored."""
    plugins = []
    for entry in (entry for entry in entries if not entry.is_built_in):
        origin = get_plugin_origin(entry)
        names = {key: Path(path).name for key, path in origin.items() if key in ("package", "file")}
        plugins.append({"kind": entry.kind, "name": entry.name, **names})
    return plugins


def check_required_plugins(plugins: list[dict[str, str]]) -> None:
    """Raise `ModelError` if a plugin from `describe_required_plugins` is not registered."""
    registry = get_registry()
    for plugin in plugins:
        if plugin["name"] not in registry.get_entries(plugin["kind"]):
            remedy = "Register it first, as when the model was trained"
            if "package" in plugin:
                remedy = f"Install the package {plugin['package']}"
            elif "file" in plugin:
                remedy = f"Pass --plugin {plugin['file']}"
            message = f"It needs the {plugin['kind']} '{plugin['name']}'. {remedy}."
            raise ModelError(" ".join([message, *registry.get_errors()]))
