"""Scores as lines of text, and the result of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mammotex.batch.tables import Result

HEADLINE_SCORES = ("accuracy", "exam_accuracy", "kappa_linear", "auc", "caveat")


def format_score_line(title: str, scores: Mapping[str, Any]) -> str:
    """Format the main scores, with their intervals and their caveat."""

    def format_score(name: str, spec: str) -> str:
        low, high = scores["intervals"][name]
        interval = "" if low == high else f" ({low:{spec}} to {high:{spec}})"
        return f"{scores[name]:{spec}}{interval}"

    parts = [
        f"accuracy {format_score('accuracy', '.1%')}",
        f"by exam {scores['exam_accuracy']:.1%}",
    ]
    agreement = []
    if scores["kappa_linear"] is not None:
        agreement.append(f"linear kappa {format_score('kappa_linear', '.2f')}")
    if scores["auc"] is not None:
        agreement.append(f"AUC {scores['auc']:.2f}")
    if agreement and (unclassified_count := sum(scores["without_class"])):
        classified_count = scores["n_images"] - unclassified_count
        agreement[0] = f"and for the {classified_count} with a class, {agreement[0]}"
    return f"{title}: {', '.join(parts + agreement)}{scores['caveat']}"


def format_baseline_line(scores: Mapping[str, Any]) -> str:
    baseline = scores["baseline"]
    return f"Always predicting class {baseline['class']} would score {baseline['accuracy']:.1%}."


@dataclass(repr=False)
class Training(Result):
    """The `training` attribute of a model from `train` or `adapt`.

    Attributes
    ----------
    metrics
        The model's cross-validated scores, as `evaluate` gives them; empty if there are none.
    before
        From `adapt`, the scores of the original model on the same images.
    """

    metrics: dict[str, Any] = field(default_factory=dict)
    before: dict[str, Any] = field(default_factory=dict)

    def summary(self) -> list[str]:
        """Return the lines that the command prints."""
        if self.before:
            after = format_score_line("After, cross-validated", self.metrics)
            return [format_score_line("Before", self.before), after]
        if self.metrics:
            estimate = format_score_line("Cross-validated estimate", self.metrics)
            return [estimate, format_baseline_line(self.metrics)]
        return []

    def _get_headline(self) -> Mapping[str, Any]:
        return {name: self.metrics[name] for name in HEADLINE_SCORES if self.metrics} | self.counts
