"""Topologies: rings of offsets from a centre pixel (Rampun et al. 2018)."""

from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from mammotex import _core
from mammotex.checks import check_number, check_positive
from mammotex.errors import PluginError, UsageError, describe_error

MAX_POINTS = 32


class Topology(Protocol):
    """The protocol of a plugin that defines the positions of a centre pixel's neighbours.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> class Diagonals:
    ...     def offsets(self):
    ...         return np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    >>> mammotex.Operator(Diagonals(), mammotex.LBP(), "none").n_bins
    16
    """

    def offsets(self) -> np.ndarray:
        """Return pixel offsets of shape (points, 2) in ring order, with x to the right and y up."""


def compute_offsets(topology: Topology) -> np.ndarray:
    """Return the offsets of `topology`. Raise `PluginError` if they are invalid."""
    try:
        offsets = np.array(topology.offsets(), dtype=float)
    except Exception as error:
        error_message = f"offsets() raised {describe_error(error)}"
    else:
        if offsets.ndim != 2 or offsets.shape[1] != 2:
            error_message = f"their shape is {offsets.shape}"
        elif not 1 <= len(offsets) <= MAX_POINTS:
            error_message = f"there are {len(offsets)} points"
        elif not np.isfinite(offsets).all():
            error_message = "some are NaN or infinite"
        elif not 0 < np.hypot(*offsets.T).max() <= _core.MAX_OFFSET:
            error_message = f"the maximum radius is {np.hypot(*offsets.T).max():g} pixels"
        else:
            return offsets
    raise PluginError(
        f"The topology {type(topology).__name__} has invalid offsets: {error_message}. It must "
        f"return an array of shape (points, 2), with 1 to {MAX_POINTS} points around the centre "
        f"and within {_core.MAX_OFFSET:g} pixels of it."
    )


@dataclass(frozen=True)
class _ValidatedTopology:
    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name == "points":
                check_number("points", getattr(self, field.name), 1, MAX_POINTS, integer=True)
            elif field.name in ("radius", "a", "b", "c"):
                check_positive(field.name, getattr(self, field.name))


@dataclass(frozen=True)
class Circle(_ValidatedTopology):
    """A circle that starts on the positive x axis and runs counter-clockwise.

    Parameters
    ----------
    radius
        The radius, in pixels.
    points
        The number of neighbours, from 1 to 32.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Circle(2, 4).offsets().round().astype(int).tolist()
    [[2, 0], [0, 2], [-2, 0], [0, -2]]
    """

    radius: float
    points: int

    def offsets(self) -> np.ndarray:
        return Ellipse(self.radius, self.radius, self.points).offsets()


@dataclass(frozen=True)
class Ellipse(_ValidatedTopology):
    """The ellipse (a cos t, b sin t), sampled at equal steps of t.

    Parameters
    ----------
    a, b
        The horizontal and vertical semi-axes, in pixels.
    points
        The number of neighbours, from 1 to 32.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Ellipse(2, 5, 4).offsets().round().astype(int).tolist()
    [[2, 0], [0, 5], [-2, 0], [0, -5]]
    """

    a: float
    b: float
    points: int

    def offsets(self) -> np.ndarray:
        t = 2 * np.pi * np.arange(self.points) / self.points
        return np.column_stack([self.a * np.cos(t), self.b * np.sin(t)])


@dataclass(frozen=True)
class Parabola(_ValidatedTopology):
    """The parabola y = 2c − x²/c for y ≥ 0, sampled at equal arc lengths from right to left.

    Parameters
    ----------
    c
        Half the height of the vertex, in pixels.
    points
        The number of neighbours, from 1 to 32.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Parabola(5, 3).offsets().round().astype(int).tolist()
    [[7, 0], [0, 10], [-7, 0]]
    """

    c: float
    points: int

    def offsets(self) -> np.ndarray:
        # The arc length from the vertex, up to a constant factor, in terms of u = 2x/c.
        def compute_arc_length(u: np.ndarray) -> np.ndarray:
            return u * np.hypot(1, u) + np.arcsinh(u)

        u = np.sqrt(8) * np.linspace(1, -1, self.points)
        target_lengths = compute_arc_length(u[:1]) * np.linspace(1, -1, self.points)
        for _ in range(12):  # Newton's method
            u = u - (compute_arc_length(u) - target_lengths) / (2 * np.hypot(1, u))
        x = u * self.c / 2
        return np.column_stack([x, 2 * self.c - x**2 / self.c])


@dataclass(frozen=True)
class Hyperbola(_ValidatedTopology):
    """The hyperbola x²/a² − y²/b² = 1 for |y| ≤ b: up the right branch, then down the left.

    Parameters
    ----------
    a, b
        The horizontal and vertical semi-axes, in pixels.
    points
        The number of neighbours: an even number up to 32, half on each branch.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Hyperbola(5, 10, 4).offsets().round().astype(int).tolist()
    [[7, -10], [7, 10], [-7, 10], [-7, -10]]
    """

    a: float
    b: float
    points: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.points % 2:
            raise UsageError(f"points must be even, half for each branch, not {self.points}.")

    def offsets(self) -> np.ndarray:
        y = np.linspace(-1, 1, self.points // 2)
        right = np.column_stack([self.a * np.hypot(1, y), self.b * y])
        return np.vstack([right, -right])
