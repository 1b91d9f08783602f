"""A trained model: the pipelines that it runs, its prediction, and its file."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from mammotex import runtime
from mammotex.batch.html_repr import render_table
from mammotex.batch.results import ImageResult
from mammotex.batch.tables import Row
from mammotex.data.covariates import append_covariate_sources, get_covariates
from mammotex.errors import DataError, MammotexError, ModelError, UsageError, describe_error
from mammotex.imaging.fingerprint import CODE_BYTES, stack_fingerprints
from mammotex.learning.estimators import RefittedClassifier
from mammotex.learning.fitted import FittedLearner
from mammotex.model import serialization
from mammotex.model.archive import Archive, is_model
from mammotex.model.migrations import FORMAT, migrate_description
from mammotex.model.summary import Training
from mammotex.model.verification import ProbeOutputs, compute_mask_fractions, detect_drift
from mammotex.pipeline import ENLARGED_FLAG, Pipeline
from mammotex.plugins.registry import PluginEntry, get_registry
from mammotex.recipes.defaults import resolve_defaults, strip_defaults
from mammotex.recipes.loading import read_recipe
from mammotex.recipes.preprocess import is_standard_preprocessing
from mammotex.recipes.schema import LEARNER_KINDS, PluginLike, Recipe, validate_recipe
from mammotex.results import NO_FEATURES
from mammotex.status import Reason, Status
from mammotex.storage.output_file import OutputFile
from mammotex.storage.packages import get_package_version
from mammotex.storage.paths import PathLike

BUILT_IN_MODEL = Path(__file__).with_name("built_in.mtx")
OUT_OF_RANGE = Status(
    "unclassified",
    Reason.OUT_OF_RANGE,
    "The image's features are far outside the range of the model's training images. Check its "
    "overlay and pixel size, or train a model on similar images.",
)
_RECORDED_PACKAGES = ("mammotex", "numpy", "scikit-learn")


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A trained model, as `train`, `adapt` and `load_model` return it.

    Attributes
    ----------
    recipe
        Its features and learners.
    classes
        The class names, from fatty to dense.
    about
        The seed, and the numbers of images and patients that it was trained on.
    fingerprints
        Those of its training images. A model from 0.1.0 has none.
    training
        The result for each training image, and the cross-validated estimate. Only `train` and
        `adapt` fill it in, and it is not saved.
    dense_tissue
        The estimator for its measurements, if not the default recipe's. It never changes a class.
    """

    recipe: Recipe
    pipeline: Pipeline
    classes: list[str]
    fitted: FittedLearner
    about: dict[str, Any]
    fingerprints: np.ndarray = field(default_factory=lambda: stack_fingerprints([]))
    training: Training = field(default_factory=Training)
    dense_tissue: PluginLike | None = None

    def __repr__(self) -> str:
        return f"<Model {self.recipe.name}, classes {', '.join(self.classes)}>"

    def _repr_html_(self) -> str:
        row: Row = {"recipe": self.recipe.name, "classes": ", ".join(self.classes)}
        row |= {"n_features": self.n_features} | self.about | self.fitted.chosen
        training = self.training._repr_html_() if self.training.images else ""
        return f"<div><b>Model</b>{render_table([row])}{training}</div>"

    @property
    def n_features(self) -> int:
        """The width of the rows that `predict_proba` takes."""
        return len(self.pipeline.columns.names) + len(self.recipe.columns)

    @cached_property
    def pipelines(self) -> list[Pipeline]:
        """What to run on an image. The first measures it, and the last computes its features.

        Measurements use the `default` recipe's steps instead of the standard preprocessors and of
        a built-in segmenter or estimator. Any other choice in the model's recipe is kept.
        """
        default, steps = read_recipe().table(), {}
        for entry in self.pipeline.entries:
            is_replaced = entry.is_built_in and entry.name != "full-image"
            if entry.kind in ("segmenter", "dense_tissue") and is_replaced:
                steps[entry.kind] = default[entry.kind]
        if is_standard_preprocessing(self.recipe.preprocess):
            steps["preprocess"] = default["preprocess"]
        if self.dense_tissue:
            steps["dense_tissue"] = self.dense_tissue
        recipe = validate_recipe(self.recipe.table() | steps)
        measuring = Pipeline.from_recipe(recipe, with_features=False)
        if measuring.segmentation_steps == self.pipeline.segmentation_steps:
            return [self.pipeline]
        return [measuring, self.pipeline]

    @property
    def entries(self) -> list[PluginEntry]:
        """The plugins that run when it is used."""
        return list(dict.fromkeys([*self.pipelines[0].entries, *self._get_required_entries()]))

    def _get_required_entries(self) -> list[PluginEntry]:
        """Return the plugins that its classes depend on."""
        if isinstance(self.fitted.decision, RefittedClassifier):
            classifier = get_registry().get_entry("classifier", self.recipe.classifier["name"])
            return [*self.pipeline.entries, classifier]
        return list(self.pipeline.entries)

    def finalize_result(self, result: ImageResult) -> ImageResult:
        """Merge the outputs of `pipelines` into one, and apply the range check.

        If the status is then "ok", the output's features are a row for `predict_proba`. Otherwise
        it keeps its measurements, and its status says why it gets no class.
        """
        measured, described = result.outputs[0], result.outputs[-1]
        status, flags, row = measured.status, measured.flags, NO_FEATURES
        if status.is_ok and not described.status.is_ok:
            is_failed = described.status.name == "failed"
            status = described.status._replace(name="failed" if is_failed else "unclassified")
        elif status.is_ok:
            if ENLARGED_FLAG in described.flags and ENLARGED_FLAG not in flags:
                flags += (ENLARGED_FLAG,)
            try:
                row = np.append(
                    described.features, get_covariates(result.record, self.recipe.columns)
                )
            except DataError as error:
                status = Status("unclassified", error.reason_code, str(error))
            else:
                status = OUT_OF_RANGE if self.fitted.is_outlier(row[np.newaxis])[0] else status
        return replace(
            result, outputs=(replace(measured, status=status, flags=flags, features=row),)
        )

    def classify(self, result: ImageResult) -> ImageResult:
        """Return the finalized result with its `probabilities`, and without its features."""
        result = self.finalize_result(result)
        if result.status.is_ok:
            result = replace(result, probabilities=self.predict_proba(result.output.features)[0])
        return result.with_first_output(features=NO_FEATURES)

    def predict_proba(self, features: ArrayLike) -> np.ndarray:
        """Return class probabilities, without the range check.

        Parameters
        ----------
        features
            One or more rows from `Features(model.recipe)`, each followed by the values of the
            recipe's `columns`, if it has any.

        Returns
        -------
        ndarray
            Of shape (rows, classes), in the order of `classes`.

        Examples
        --------
        >>> import mammotex
        >>> model = mammotex.load_model()
        >>> features = mammotex.Features(model.recipe).transform([mammotex.phantom()])
        >>> model.predict_proba(features).shape
        (1, 4)
        """
        rows = np.atleast_2d(np.asarray(features, float))
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise UsageError(
                f"The model takes rows of {self.n_features} features, not an array of shape "
                f"{rows.shape}. Get them from Features(model.recipe)."
            )
        if not np.isfinite(rows[:, self.fitted.columns]).all():
            raise UsageError("The features contain NaN or infinity. Remove those rows.")
        return self.fitted.predict_proba(rows)

    def save(self, path: PathLike) -> None:
        """Write the model file. Only another model file is ever overwritten."""
        with OutputFile(path, is_model).open() as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        """Write the model to an open file. The same fit gives the same bytes."""
        fitted, probe_row = self.fitted, _build_probe_row(self)
        arrays = serialization.serialize_learner(fitted)
        arrays |= {"probe": probe_row[fitted.columns], "fingerprints": self.fingerprints}
        description = {
            "format": FORMAT,
            "versions": {name: get_package_version(name) for name in _RECORDED_PACKAGES},
            "recipe": resolve_defaults(self.recipe),
            "plugins": serialization.describe_required_plugins(self._get_required_entries()),
            "classes": self.classes,
            "n_features": len(probe_row),
            "decision": serialization.get_decision_key(fitted.decision),
            "chosen": fitted.chosen,
            "probe": self.predict_proba(probe_row)[0].tolist(),
            "probe_masks": compute_mask_fractions(self.pipeline).round(4).tolist(),
            "about": self.about,
        }
        Archive(description, arrays).write(file)


def resolve_model(model: Model | PathLike | None, dense_tissue: PluginLike | None = None) -> Model:
    """Return `model`, loaded if it is a path, that measures with the estimator `dense_tissue`."""
    loaded = model if isinstance(model, Model) else load_model(model)
    return replace(loaded, dense_tissue=dense_tissue) if dense_tissue else loaded


def load_model(path: PathLike | None = None) -> Model:
    """Load a model file from this release or an earlier one.

    Parameters
    ----------
    path
        The file; by default, the built-in model.

    Returns
    -------
    Model
        It is rejected unless it still gives the saved outputs for its probe images.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.load_model().classes
    ['A', 'B', 'C', 'D']
    """
    file = Path(path or BUILT_IN_MODEL)
    try:
        archive = Archive.read(file)
        archive = archive._replace(description=migrate_description(archive.description))
        serialization.check_required_plugins(archive.description["plugins"])
        model = _build_model(archive)
        # The built-in model ships with its segmenter, so its masks need no check. One thread is
        # used, so that this process can still fork its workers.
        with runtime.kernels(threads=1):
            _verify_model(model, archive, with_masks=bool(path))
    except MammotexError as error:
        raise ModelError(f"Model {file}: {error}") from error
    except Exception as error:
        cause = f"Model {file} is damaged, or is not a model file ({describe_error(error)})."
        raise ModelError(f"{cause} Check the path, copy it again, or train again.") from error
    return model


def _build_model(archive: Archive) -> Model:
    description, arrays = archive
    # The learners stay resolved, because looking up their defaults would import scikit-learn.
    recipe = strip_defaults(validate_recipe(description["recipe"]), LEARNER_KINDS)
    return Model(
        recipe,
        Pipeline.from_recipe(recipe),
        [str(name) for name in description["classes"]],
        serialization.deserialize_learner(archive, recipe),
        description["about"],
        arrays.get("fingerprints", stack_fingerprints([])).reshape(-1, CODE_BYTES),
    )


def _build_probe_row(model: Model) -> np.ndarray:
    """Return the probe image's features. It has no manifest, so covariates take their means."""
    features = model.pipeline.columns.probe
    row = np.zeros(model.n_features)
    row[model.fitted.columns] = model.fitted.scaler.mean
    row[: len(features)] = features
    return row


def _verify_model(model: Model, archive: Archive, with_masks: bool) -> None:
    """Raise `ModelError` if the outputs for the probe images differ from the saved ones."""
    (description, arrays), fitted = archive, model.fitted
    changed_output = "features"
    if model.n_features == description["n_features"]:
        rows = _build_probe_row(model)[np.newaxis]
        probabilities, distance = fitted.predict_proba(rows)[0], fitted.compute_distance(rows)[0]
        if len(probabilities) != len(model.classes) or not np.isfinite(distance):
            raise ValueError("its arrays are inconsistent")
        saved_masks = np.array(description["probe_masks"] if with_masks else [])
        saved = ProbeOutputs(
            fitted.scaler.compute_z_scores(arrays["probe"]),
            np.array(description["probe"]),
            saved_masks,
        )
        current = ProbeOutputs(
            fitted.scaler.compute_z_scores(rows[0, fitted.columns]),
            probabilities,
            compute_mask_fractions(model.pipeline) if saved_masks.size else saved_masks,
        )
        sources = append_covariate_sources(model.pipeline.columns.sources, model.recipe.columns)
        changed_output = detect_drift(saved, current, sources[fitted.columns])
    if changed_output:
        raise ModelError(
            f"It no longer gives the same {changed_output} for its probe image, so a plugin or "
            f"library has changed since mammotex {description['versions']['mammotex']} saved it. "
            "Restore their versions, or train again."
        )
