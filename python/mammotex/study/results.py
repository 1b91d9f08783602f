"""What `evaluate`, `validate` and `compare` return, and the lines that they print."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mammotex.batch.tables import Result, Row
from mammotex.model.summary import HEADLINE_SCORES, format_baseline_line, format_score_line

MAX_SHOWN_TESTS = 15  # all pairs of six recipes


@dataclass(repr=False)
class Evaluation(Result):
    """The result of `evaluate` or `validate`.

    Attributes
    ----------
    metrics
        The content of `metrics.json`.
    predictions
        A row for each scored image in each repeat.
    groups
        With `by` or `hold_out`, a row of scores for each value.
    features
        From `evaluate`, a row for each feature that a fold used, in descending order of weight.
    """

    metrics: dict[str, Any] = field(default_factory=dict)
    predictions: list[Row] = field(default_factory=list)
    groups: list[Row] = field(default_factory=list)
    features: list[Row] = field(default_factory=list)

    def summary(self) -> list[str]:
        """Return the lines that the command prints."""
        lines = _format_score_lines(self.metrics["name"], self.metrics)
        lines.append(format_baseline_line(self.metrics))
        if count := sum(self.metrics["without_class"]):
            lines.append(f"{count} image(s) got no class, and count as wrong in accuracy.")
        return lines

    def _get_headline(self) -> Mapping[str, Any]:
        return {name: self.metrics[name] for name in HEADLINE_SCORES} | self.counts


@dataclass(repr=False)
class Comparison(Evaluation):
    """The result of `compare`. Each recipe's scores are under "recipes" in `metrics`.

    Attributes
    ----------
    table
        A row for each recipe.
    tests
        A row for each pair: the differences in accuracy and linear κ, their intervals, and t-tests.
    """

    table: list[Row] = field(default_factory=list)
    tests: list[Row] = field(default_factory=list)

    @property
    def main_tests(self) -> list[Row]:
        """All `tests` for up to six recipes, and otherwise those against the first recipe."""
        if len(self.tests) <= MAX_SHOWN_TESTS:
            return self.tests
        return [test for test in self.tests if test["against"] == self.table[0]["recipe"]]

    def summary(self) -> list[str]:
        """Return the lines that the command prints."""
        lines = [_format_test_line(test) for test in self.main_tests]
        for name, scores in self.metrics["recipes"].items():
            lines += _format_score_lines(name, scores)
        return lines

    def _get_headline(self) -> Mapping[str, Any]:
        recipes = self.metrics["recipes"]
        return {name: f"{s['accuracy']:.1%}{s['caveat']}" for name, s in recipes.items()}


def _format_score_lines(title: str, scores: Mapping[str, Any]) -> list[str]:
    """Format the overall scores, and then those of each subset."""
    subsets = {f"{scores['by']} {name}": s for name, s in scores.get("by_group", {}).items()}
    if "unseen" in scores:
        subsets = {"patients without a training image": scores["unseen"]} | subsets
    lines = [format_score_line(f"  {n}, {s['n_images']} image(s)", s) for n, s in subsets.items()]
    return [format_score_line(title, scores), *lines]


def _format_test_line(test: Row) -> str:
    accuracy, kappa = (
        [test[name + suffix] for suffix in ("", "_low", "_high")]
        for name in ("difference", "kappa_difference")
    )
    return (
        f"{test['recipe']} against {test['against']}: "
        + "accuracy {:+.1%} ({:+.1%} to {:+.1%}), ".format(*accuracy)
        + "linear kappa {:+.2f} ({:+.2f} to {:+.2f}), ".format(*kappa)
        + f"corrected p {test['p_corrected']:.3f} {test['caveat']}".rstrip()
    )
