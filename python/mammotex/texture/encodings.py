"""Encodings: for each plane, the intervals of d = neighbour − reference that set a bit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol

from mammotex.checks import check_choice
from mammotex.errors import PluginError, UsageError, describe_error

# The maximum threshold in each unit. Exact ties in the core require a bound on relative ones.
MAX_THRESHOLD_BY_UNITS = {"grey": inf, "relative": 1000, "quantile": 1, "mean": inf}
REFERENCES = ("centre", "opposite", "next", "mean", "median")
MAX_PLANES = 16
MAX_INTERVALS = 16  # per plane


class Interval(NamedTuple):
    """The range of differences d from `low` to `high`, half-open by default.

    Parameters
    ----------
    low, high
        The endpoints, in the encoding's `units`. An infinite endpoint leaves that side unbounded.
    includes_low, includes_high
        Whether each endpoint belongs to the interval.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Interval(5, 12)
    Interval(low=5, high=12, includes_low=True, includes_high=False)
    """

    low: float = -inf
    high: float = inf
    includes_low: bool = True
    includes_high: bool = False


type IntervalLike = Interval | tuple[float, float]


class Encoding(Protocol):
    """The protocol of a plugin that defines which differences d set a bit in each plane.

    Attributes
    ----------
    reference
        Optional. The value subtracted from a neighbour to give d: the "centre" (the default), the
        "next" neighbour, the ring's "mean" or "median", or the "opposite" neighbour, which gives
        one bit per pair.
    units
        Optional. The units of the endpoints: "grey" for intensity levels (the default); "relative"
        for fractions of the reference; "mean" for multiples of the mean of |d|; or "quantile",
        where an endpoint q denotes that quantile of |d|, and −q denotes its negative.

    Examples
    --------
    >>> import mammotex
    >>> class Similar:
    ...     def intervals(self):
    ...         return [mammotex.Interval(-2, 2, includes_high=True)]
    >>> mammotex.Operator(mammotex.Circle(1, 8), Similar()).plane_names
    ['−2 ≤ d ≤ 2']
    """

    def intervals(self) -> Sequence[IntervalLike | Sequence[IntervalLike]]:
        """Return, for each plane, an interval or a list of intervals that denotes their union."""


class CompiledEncoding(NamedTuple):
    """The validated definition of an encoding. Each plane is a union of intervals."""

    planes: list[list[Interval]]
    units: str
    reference: str

    @property
    def has_average_reference(self) -> bool:
        return self.reference in ("mean", "median")

    def count_bits(self, points: int) -> int:
        """Return the number of bits in a pattern, for a ring of `points` neighbours."""
        if self.reference != "opposite":
            return points
        if points % 2:
            raise UsageError(
                f"The encoding compares opposite neighbours, but the topology has {points} points. "
                "Use an even number of points."
            )
        return points // 2

    def format_plane_names(self) -> list[str]:
        """Return each plane's intervals as text, such as "d < −12" or "2% ≤ d < 7%"."""
        return [" or ".join(map(self._format_interval, plane)) for plane in self.planes]

    def _format_interval(self, interval: Interval) -> str:
        low, high = map(self._format_endpoint, interval[:2])
        upper_bound = f"d {'≤' if interval.includes_high else '<'} {high}"
        if interval.low == -inf:
            return "any d" if interval.high == inf else upper_bound
        if interval.high == inf:
            return f"d {'≥' if interval.includes_low else '>'} {low}"
        return f"{low} {'≤' if interval.includes_low else '<'} {upper_bound}"

    def _format_endpoint(self, endpoint: float) -> str:
        magnitude = abs(endpoint)
        text_by_units = {
            "relative": f"{100 * magnitude:g}%",
            "quantile": f"Q{magnitude:g}",
            "mean": f"{magnitude:g}·mean",
        }
        text = text_by_units.get(self.units, f"{magnitude:g}") if magnitude else "0"
        return f"−{text}" if endpoint < 0 else text


def compile_encoding(encoding: Encoding) -> CompiledEncoding:
    """Return the definition of `encoding`. Raise `PluginError` if it is invalid."""
    try:
        planes = [_parse_plane(plane) for plane in encoding.intervals()]
    except Exception as error:
        error_message = (
            f"intervals() raised {describe_error(error)}. Return (low, high) for each plane"
        )
    else:
        units = getattr(encoding, "units", "grey")
        reference = getattr(encoding, "reference", "centre")
        compiled = CompiledEncoding(planes, str(units), str(reference))
        if not (error_message := _find_encoding_error(compiled)):
            return compiled
    raise PluginError(f"The encoding {type(encoding).__name__} is invalid: {error_message}.")


def _parse_plane(plane: Any) -> list[Interval]:
    is_union = all(isinstance(item, Iterable) for item in plane)
    intervals = [Interval(*interval) for interval in (plane if is_union else [plane])]
    return [Interval(float(a), float(b), bool(c), bool(d)) for a, b, c, d in intervals]


def _find_encoding_error(compiled: CompiledEncoding) -> str:
    """Return the cause and remedy of the first error in `compiled`, or "" if it is valid."""
    planes, units, reference = compiled
    intervals = [interval for plane in planes for interval in plane]
    max_threshold = max((abs(e) for i in intervals for e in i[:2] if abs(e) != inf), default=0)
    if units not in MAX_THRESHOLD_BY_UNITS:
        return f"units is {units!r}. Choose from: {', '.join(MAX_THRESHOLD_BY_UNITS)}"
    if reference not in REFERENCES:
        return f"reference is {reference!r}. Choose from: {', '.join(REFERENCES)}"
    if not 1 <= len(planes) <= MAX_PLANES:
        return f"it has {len(planes)} planes. Return 1 to {MAX_PLANES}"
    for index, plane in enumerate(planes):
        if not 1 <= len(plane) <= MAX_INTERVALS:
            return f"plane {index} has {len(plane)} intervals. Return 1 to {MAX_INTERVALS}"
    for low, high, *_ in intervals:
        if not (low <= high and low < inf and high > -inf):
            return f"the interval ({low:g}, {high:g}) is reversed or NaN. Return (low, high)"
    if max_threshold > (limit := MAX_THRESHOLD_BY_UNITS[units]):
        return f"{units} thresholds must be at most {limit}, not {max_threshold:g}. Use fractions"
    return ""


def _check_thresholds(thresholds: Sequence[float], expected_count: int, units: str) -> None:
    if len(thresholds) != expected_count or not all(
        isinstance(t, Real) and 0 <= t < inf for t in thresholds
    ):
        raise UsageError(
            f"Expected {expected_count} finite, non-negative threshold(s), not {list(thresholds)}."
        )
    if any(low >= high for low, high in pairwise(thresholds)):
        raise UsageError(f"thresholds must be increasing (τ₁ < τ₂), not {list(thresholds)}.")
    check_choice("units", units, MAX_THRESHOLD_BY_UNITS)
    if units == "quantile" and thresholds[-1] > 1:
        raise UsageError(f"Quantile thresholds must be from 0 to 1, not {list(thresholds)}.")


@dataclass(frozen=True)
class LBP:
    """Local binary patterns: one plane, for d ≥ 0.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Operator(mammotex.Circle(1, 8), mammotex.LBP()).plane_names
    ['d ≥ 0']
    """

    def intervals(self) -> list[Interval]:
        return [Interval(low=0)]


@dataclass(frozen=True)
class LTP:
    """Local ternary patterns (Tan and Triggs): two planes, for d ≥ τ and d ≤ −τ.

    Parameters
    ----------
    threshold
        τ, in `units`.
    units
        "grey", "relative", "quantile" or "mean". See `Encoding`.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Operator(mammotex.Circle(1, 8), mammotex.LTP(0.07, "relative")).plane_names
    ['d ≥ 7%', 'd ≤ −7%']
    """

    threshold: float = 5
    units: str = "grey"

    def __post_init__(self) -> None:
        _check_thresholds([self.threshold], 1, self.units)

    def intervals(self) -> list[Interval]:
        return [Interval(low=self.threshold), Interval(high=-self.threshold, includes_high=True)]


@dataclass(frozen=True)
class LQP:
    """Local quinary patterns: four planes, for d ≥ τ₂, τ₁ ≤ d < τ₂, −τ₂ ≤ d < −τ₁ and d < −τ₂.

    Parameters
    ----------
    thresholds
        (τ₁, τ₂), increasing, in `units`.
    units
        "grey", "relative", "quantile" or "mean". See `Encoding`.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Operator(mammotex.Circle(1, 8), mammotex.LQP((5, 12))).plane_names
    ['d ≥ 12', '5 ≤ d < 12', '−12 ≤ d < −5', 'd < −12']
    """

    thresholds: Sequence[float] = (5, 12)
    units: str = "grey"
    _threshold_count: ClassVar[int] = 2

    def __post_init__(self) -> None:
        values = self.thresholds if isinstance(self.thresholds, Iterable) else [self.thresholds]
        object.__setattr__(self, "thresholds", tuple(values))
        _check_thresholds(self.thresholds, self._threshold_count, self.units)

    def intervals(self) -> list[Interval]:
        bounds = list(pairwise([*self.thresholds, inf]))
        brighter = [Interval(low, high) for low, high in reversed(bounds)]
        return brighter + [Interval(-high, -low) for low, high in bounds]


@dataclass(frozen=True)
class LSP(LQP):
    """Local septenary patterns: six planes from three thresholds, constructed as in `LQP`.

    Parameters
    ----------
    thresholds
        (τ₁, τ₂, τ₃), increasing, in `units`.
    units
        "grey", "relative", "quantile" or "mean". See `Encoding`.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.Operator(mammotex.Circle(1, 8), mammotex.LSP((3, 8, 15))).plane_names
    ['d ≥ 15', '8 ≤ d < 15', '3 ≤ d < 8', '−8 ≤ d < −3', '−15 ≤ d < −8', 'd < −15']
    """

    thresholds: Sequence[float] = (3, 8, 15)
    _threshold_count: ClassVar[int] = 3
