"""The charts of `evaluate`, `validate` and `compare`."""

import io
import warnings
from collections import defaultdict
from typing import Any, NamedTuple, cast

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mammotex.learning.metrics import compute_reliability_bins

# Okabe and Ito's colours, which colour-blind readers can distinguish.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000"]
use_chart_style = matplotlib.rc_context(
    {
        "text.parse_math": False,  # class and feature names are not TeX
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 9,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # TrueType, which journals require
        "svg.hashsalt": "mammotex",
        "svg.fonttype": "none",
    }
)
MAX_LABEL_LENGTH = 80  # characters in a tick label
FOREST_ROW_INCHES = 0.3


class Chart(NamedTuple):
    """A plot with its title. `name` is used in its file name."""

    name: str
    title: str
    axes: Axes

    @use_chart_style
    def encode(self, suffix: str, caveat: str = "") -> bytes:
        """Return reproducible SVG or PDF bytes, with `caveat` written above the axes."""
        self.axes.set_title(caveat.strip(), loc="right", color=COLOURS[3], fontsize=8)
        buffer, metadata = io.BytesIO(), {"Date" if suffix == "svg" else "CreationDate": None}
        figure = cast(Figure, self.axes.figure)
        with warnings.catch_warnings(action="ignore"):  # missing glyphs, which browsers supply
            figure.savefig(buffer, format=suffix, bbox_inches="tight", metadata=metadata)
        return buffer.getvalue()


class Estimate(NamedTuple):
    """A value with the bounds of its confidence interval or error bar."""

    value: float
    low: float
    high: float


def _create_axes(x_label: str, y_label: str, size: tuple[float, float] = (4.8, 3.8)) -> Axes:
    return Figure(size).add_subplot(xlabel=x_label, ylabel=y_label)


@use_chart_style
def plot_roc(probabilities: np.ndarray, y: np.ndarray, per_class: dict[str, Any]) -> Chart:
    from sklearn.metrics import roc_curve

    axes = _create_axes("1 − specificity", "Sensitivity")
    for index, (name, scores) in enumerate(per_class.items()):
        if scores["auc"] is not None:
            fpr, tpr, _ = roc_curve(y == index, probabilities[:, index])
            axes.plot(fpr, tpr, label=f"Class {name}: AUC {scores['auc']:.2f}")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.legend(loc="lower right")
    return Chart("roc", "ROC curves, each class against the rest", axes)


@use_chart_style
def plot_reliability(probabilities: np.ndarray, y: np.ndarray) -> Chart:
    axes = _create_axes("Probability of the predicted class", "Accuracy")
    confidences, accuracies, counts = zip(*compute_reliability_bins(probabilities, y), strict=True)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(confidences, accuracies, "o-")
    for confidence, accuracy, count in zip(confidences, accuracies, counts, strict=True):
        point = confidence, accuracy
        axes.annotate(f"n={count}", point, (4, -11), textcoords="offset points", fontsize=7)
    return Chart("reliability", "Reliability: accuracy against confidence", axes)


@use_chart_style
def plot_confusion_matrix(counts: list[list[int]], classes: list[str]) -> Chart:
    axes = _create_axes("Predicted", "Label", (1.2 + 0.6 * len(classes),) * 2)
    fractions = counts / np.maximum(np.sum(counts, axis=1, keepdims=True), 1)
    positions = np.arange(len(classes))
    # A vmax above 1 keeps every cell light enough for black text.
    axes.pcolormesh(positions, positions, fractions, cmap="Blues", vmin=0, vmax=1.6)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center")
    axes.set_xticks(positions, classes)
    axes.set_yticks(positions, classes)
    axes.invert_yaxis()
    return Chart("confusion", "Confusion matrix by image", axes)


@use_chart_style
def plot_density_by_class(densities: np.ndarray, y: np.ndarray, classes: list[str]) -> Chart:
    axes = _create_axes("Label", "Percent density")
    samples = [densities[(y == index) & np.isfinite(densities)] for index in range(len(classes))]
    axes.boxplot(samples, positions=range(len(samples)), flierprops={"markersize": 3}, widths=0.5)
    labels = [f"{name}\nn={len(sample)}" for name, sample in zip(classes, samples, strict=True)]
    axes.set_xticks(range(len(samples)), labels)
    axes.set_ylim(0, 100)
    return Chart("density", "Percent density by class", axes)


@use_chart_style
def plot_forest(
    name: str, title: str, x_label: str, rows: dict[str, Estimate], reference: float | None = None
) -> Chart:
    """Plot a point and an interval for each row, and a dotted line at `reference`."""
    axes = _create_axes(x_label, "", (4.8, 0.8 + FOREST_ROW_INCHES * len(rows)))
    values, lows, highs = np.transpose(list(rows.values()))
    positions = range(len(rows))
    axes.hlines(positions, lows, highs, color="C0")
    axes.plot(values, positions, "o", color="C0")
    if reference is not None:
        axes.axvline(reference, linestyle=":", color="grey")
    axes.set_yticks(positions, map(_truncate_label, rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return Chart(name, title, axes)


def _truncate_label(name: str) -> str:
    half = MAX_LABEL_LENGTH // 2
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[:half]}…{name[-half:]}"


def _plot_lines(x_label: str, y_label: str, lines: dict[str, list[tuple]]) -> Axes:
    """Plot `lines`, each of which is a list of (x, y) or (x, y, low, high) points."""
    axes = _create_axes(x_label, y_label)
    for name, points in lines.items():
        is_numeric = all(isinstance(point[0], int | float) for point in points)
        x, y, *band = zip(*(sorted(points) if is_numeric else points), strict=True)
        positions = x if is_numeric else [str(value) for value in x]
        (line,) = axes.plot(positions, y, "o-", label=name)
        if band:
            axes.fill_between(positions, band[0], band[1], alpha=0.12, color=line.get_color())
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.15))
    return axes


@use_chart_style
def plot_varied_curves(recipes: dict[str, dict[str, Any]]) -> list[Chart]:
    """Plot accuracy against each varied key, with a line for each combination of the others."""
    curves: dict[str, dict[str, list[tuple]]] = defaultdict(lambda: defaultdict(list))
    for scores in recipes.values():
        for key, value in scores["varied"].items():
            others = [f"{k}={v}" for k, v in scores["varied"].items() if k != key]
            percentages = 100 * np.array([scores["accuracy"], *scores["intervals"]["accuracy"]])
            curves[key][" ".join([scores["base"], *others])].append((value, *percentages))
    return [
        Chart(
            f"varied-{n}",
            f"Accuracy against {key}",
            _plot_lines(key, "Accuracy by image, %", lines),
        )
        for n, (key, lines) in enumerate(curves.items(), 1)
    ]


@use_chart_style
def plot_tuning_curves(profiles: dict[str, list[dict[str, dict[Any, float]]]]) -> list[Chart]:
    """Plot the best inner score against each tuned selector parameter, averaged over folds."""
    curves: dict[str, dict[str, list[tuple]]] = defaultdict(dict)
    for name, fits in profiles.items():
        for key, values in fits[0].items():
            curves[key][name] = [(v, np.mean([fit[key][v] for fit in fits])) for v in values]
    title = "Tuning of {}: the best inner score, which is optimistically biased"
    return [
        Chart(f"tuning-{n}", title.format(key), _plot_lines(key, "Inner score", lines))
        for n, (key, lines) in enumerate(curves.items(), 1)
    ]
