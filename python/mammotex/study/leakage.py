"""Detecting the images of a cohort that a model or a plugin was trained on."""

from typing import NamedTuple

import numpy as np

from mammotex.errors import PluginError
from mammotex.imaging.fingerprint import CODE_BYTES, match_fingerprints, stack_fingerprints
from mammotex.model.migrations import NO_FINGERPRINTS_KEY
from mammotex.model.model import Model
from mammotex.pipeline import Pipeline
from mammotex.plugins.registry import PluginEntry
from mammotex.study.cohort import Cohort

NO_FINGERPRINTS_NOTE = (
    "The model is from mammotex 0.1.0, and has no record of its training images. If any of them "
    "are in this data, the scores are too high."
)


class Leakage(NamedTuple):
    """`is_leaked` marks each included image that is a copy of a training image."""

    is_leaked: np.ndarray
    notes: list[str]


def collect_fingerprints(cohort: Cohort, earlier: np.ndarray | None = None) -> np.ndarray:
    """Return those of the included images and any `earlier` ones, sorted to hide their order."""
    codes = stack_fingerprints(list(filter(None, (r.output.fingerprint for r in cohort.included))))
    return np.unique(codes if earlier is None else np.vstack([earlier, codes]), axis=0)


def detect_leakage(cohort: Cohort, trained: Pipeline | Model) -> Leakage:
    """Match the cohort against the training images of a pipeline's plugins, and of a model."""
    notes = []
    if isinstance(trained, Model):
        training_sets = _get_training_sets(trained.pipeline) | {"the model": trained.fingerprints}
        if trained.about.get(NO_FINGERPRINTS_KEY):
            notes.append(NO_FINGERPRINTS_NOTE)
    else:
        training_sets = _get_training_sets(trained)

    rows = np.flatnonzero([bool(result.output.fingerprint) for result in cohort.included])
    fingerprints = [cohort.included[row].output.fingerprint for row in rows]
    is_leaked, titles = np.zeros(len(cohort.included), bool), []
    for title, training_set in training_sets.items():
        leaked_rows = rows[match_fingerprints(fingerprints, training_set)]
        is_leaked[leaked_rows] = True
        if leaked_rows.size:
            titles.append(title)
    if titles:
        notes.append(
            f"Optimistic: {is_leaked.sum()} of the {len(is_leaked)} images were used to train "
            f"{' or '.join(titles)}."
        )
    return Leakage(is_leaked, notes)


def _may_read_dense_tissue(entry: PluginEntry) -> bool:
    """The papers' recipes use their estimator only for the measurements beside their scores."""
    if entry.kind not in ("descriptor", "region"):
        return False
    return not entry.is_built_in or entry.name in ("density", "bands")


def _get_training_sets(pipeline: Pipeline) -> dict[str, np.ndarray]:
    """Return the fingerprints of each trained plugin that the features depend on, by its title."""
    steps = [*pipeline.preprocessors, pipeline.segmenter]
    if any(map(_may_read_dense_tissue, pipeline.entries)):
        steps.append(pipeline.dense_tissue)
    training_sets = {}
    for step in steps:
        if hasattr(step.plugin, "learnt_from"):
            title, codes = f"the {step.kind} '{step.label}'", np.asarray(step.plugin.learnt_from())
            if codes.dtype != np.uint8 or codes.shape[1:] != (CODE_BYTES,):
                raise PluginError(
                    f"learnt_from() of {title} must return a uint8 array of shape "
                    f"(n, {CODE_BYTES}), not {codes.dtype} of shape {codes.shape}."
                )
            training_sets[title] = codes
    return training_sets
