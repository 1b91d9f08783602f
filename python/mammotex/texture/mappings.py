"""Mappings from a ring's bit pattern to a histogram bin."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from mammotex import _core, runtime
from mammotex.errors import PluginError, describe_error

MAX_TABLE_POINTS = 20  # a table of 4 MB


class CodeMapping(Protocol):
    """The protocol of a plugin that assigns each bit pattern to a histogram bin.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> class BitCount:
    ...     def bins(self, patterns, points):
    ...         return np.bitwise_count(patterns)
    >>> mammotex.Operator(mammotex.Circle(1, 8), mammotex.LBP(), BitCount()).n_bins
    9
    """

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        """Return a zero-based bin for each of the uint32 `patterns`. Bit p is neighbour p."""


def _apply_core_mapping(name: str, patterns: np.ndarray, points: int) -> np.ndarray:
    """Apply the core's mapping `name`, to each pattern as an image row: centre, then neighbours."""
    rows = np.zeros((np.size(patterns), points + 1), np.uint8)
    rows[:, 1:] = np.reshape(patterns, (-1, 1)) >> np.arange(points, dtype=np.uint32) & 1
    ring = [(p + 1.0, 0.0) for p in range(points)], False, "centre"
    encoding = [(0.0, 1.0, True)], [[(0, None)]], False
    codes = np.empty(rows.shape, np.uint32)
    _core.encode_image(rows, (ring, encoding, name), codes, runtime.get_kernel_settings())
    return codes[:, 0].reshape(np.shape(patterns))


def _enumerate_patterns(points: int) -> np.ndarray:
    return np.arange(1 << points, dtype=np.uint32)


def _rotate_right(patterns: np.ndarray, points: int) -> np.ndarray:
    return (patterns >> 1) | ((patterns & 1) << (points - 1))


@dataclass(frozen=True)
class Raw:
    """The identity mapping: each pattern is its own bin."""

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        return patterns


@dataclass(frozen=True)
class RI:
    """Rotation invariant: the rank of a pattern's minimum rotation among all minimum rotations."""

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        min_rotation = rotated = all_patterns = _enumerate_patterns(points)
        for _ in range(points - 1):
            rotated = _rotate_right(rotated, points)
            min_rotation = np.minimum(min_rotation, rotated)
        return (np.cumsum(min_rotation == all_patterns) - 1)[min_rotation[patterns]]


@dataclass(frozen=True)
class U2:
    """Uniform: a bin per pattern with at most two transitions, ascending, then one for the rest."""

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        all_patterns = _enumerate_patterns(points)
        is_uniform = np.bitwise_count(all_patterns ^ _rotate_right(all_patterns, points)) <= 2
        return np.where(is_uniform, np.cumsum(is_uniform) - 1, is_uniform.sum())[patterns]


@dataclass(frozen=True)
class RIU2:
    """Rotation-invariant uniform: the number of ones, and one bin for over two transitions."""

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        return _apply_core_mapping("riu2", patterns, points)


@dataclass(frozen=True)
class RIU4:
    """riu2, plus a bin for each pair of run lengths with four transitions (Li et al. 2022)."""

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        return _apply_core_mapping("riu4", patterns, points)


class CompiledMapping(NamedTuple):
    """A mapping in the core's format: the name of a kernel, or a lookup table."""

    kernel: str | np.ndarray
    n_bins: int


def compile_mapping(mapping: CodeMapping, points: int) -> CompiledMapping:
    mapping_type = type(mapping)
    if mapping_type is RIU2 or mapping_type is RIU4:
        name = "riu2" if mapping_type is RIU2 else "riu4"
        return CompiledMapping(name, _core.count_uniform_bins(points, mapping_type is RIU4))
    if points > MAX_TABLE_POINTS:
        raise PluginError(
            f"The mapping {mapping_type.__name__} uses a lookup table, which supports at most "
            f"{MAX_TABLE_POINTS} neighbours, not {points}. Use fewer neighbours, or riu2 or riu4."
        )
    if mapping_type is Raw:
        return CompiledMapping("bits", 1 << points)
    if mapping_type is U2:
        return _get_builtin_table(U2, points)._replace(n_bins=points * (points - 1) + 3)
    return (
        _get_builtin_table(RI, points)
        if mapping_type is RI
        else _build_lookup_table(mapping, points)
    )


def _build_lookup_table(mapping: CodeMapping, points: int) -> CompiledMapping:
    try:
        table = np.asarray(mapping.bins(_enumerate_patterns(points), points))
    except Exception as error:
        error_message = f"bins() raised {describe_error(error)}"
    else:
        if table.shape != (1 << points,) or table.dtype.kind not in "biu":
            error_message = f"bins() returned {table.dtype} of shape {table.shape}"
        elif not 0 <= table.min() <= table.max() < 1 << MAX_TABLE_POINTS:
            error_message = f"its bins range from {table.min()} to {table.max()}"
        else:
            return CompiledMapping(table.astype(np.uint32), int(table.max()) + 1)
    raise PluginError(
        f"The mapping {type(mapping).__name__} is invalid: {error_message}. It must return one "
        f"integer per pattern, from 0 to less than 2^{MAX_TABLE_POINTS}."
    )


@lru_cache(maxsize=16)
def _get_builtin_table(mapping_type: type, points: int) -> CompiledMapping:
    return _build_lookup_table(mapping_type(), points)
