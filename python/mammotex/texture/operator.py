"""The operator, which combines a topology, an encoding and a mapping and runs the Rust kernel."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammotex import _core, runtime
from mammotex.checks import check_choice, check_number
from mammotex.plugins.registry import get_registry
from mammotex.texture.arrays import convert_to_image, convert_to_mask
from mammotex.texture.encodings import Encoding, compile_encoding
from mammotex.texture.lattice import Lattice
from mammotex.texture.mappings import CodeMapping, compile_mapping
from mammotex.texture.topologies import Topology, compute_offsets

SAMPLINGS = ("nearest", "bilinear")


class _Threshold(NamedTuple):
    """The comparison d ≥ `numerator` / `denominator`, or with `strict`, the same with >."""

    numerator: float
    denominator: float
    strict: bool


class Operator:
    """Local pattern codes of a 2-D image of any real dtype, with edge pixels replicated.

    Parameters
    ----------
    topology
        The positions of the neighbours, such as `Circle(2, 8)`.
    encoding
        The differences that set a bit in each plane, such as `LQP((5, 12))`.
    mapping
        The mapping from a bit pattern to a bin: a registered name, or an instance.
    angle
        The counter-clockwise rotation of the ring, in degrees.
    sampling
        "nearest" or "bilinear".

    Attributes
    ----------
    n_planes, n_bins
        The number of code planes, and the number of possible codes in each.
    offsets
        The sampled coordinates, of shape (points, 2), with x to the right and y up.
    plane_names
        The intervals of each plane as text, such as "5 ≤ d < 12".

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> image = np.array([[0, 107, 0], [95, 100, 112], [0, 87, 0]], np.uint8)
    >>> operator = mammotex.Operator(mammotex.Circle(1, 4), mammotex.LQP((5, 12)), "none")
    >>> operator.encode(image)[:, 1, 1].tolist()
    [1, 2, 0, 8]
    >>> operator.histogram(image).shape
    (4, 16)
    """

    def __init__(
        self,
        topology: Topology,
        encoding: Encoding,
        mapping: str | CodeMapping = "riu2",
        angle: float = 0,
        sampling: str = "nearest",
    ) -> None:
        check_choice("sampling", sampling, SAMPLINGS)
        check_number("angle", angle)
        self.topology, self.encoding, self.mapping = topology, encoding, mapping
        self.angle, self.sampling = angle, sampling

        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        # Round to 9 decimals, or 3·cos 60° and 3·sin 30° would select different pixels.
        self.offsets: np.ndarray = np.round(
            compute_offsets(topology) @ [[cos, sin], [-sin, cos]], 9
        )
        if sampling == "nearest":
            self.offsets = np.trunc(self.offsets + np.copysign(0.5, self.offsets))

        self._compiled_encoding = compiled = compile_encoding(encoding)
        self._ring = (self.offsets * [1, -1]).tolist(), sampling == "bilinear", compiled.reference
        self.n_planes, self.plane_names = len(compiled.planes), compiled.format_plane_names()

        mapping_plugin = (
            get_registry().get_entry("mapping", mapping).create({})
            if isinstance(mapping, str)
            else mapping
        )
        self._mapping, self.n_bins = compile_mapping(
            mapping_plugin, compiled.count_bits(len(self.offsets))
        )

        # Intervals with a common endpoint reuse one comparison.
        threshold_indices: dict[_Threshold, int] = {}

        def register_threshold(endpoint: float, strict: bool) -> int | None:
            if math.isinf(endpoint):
                return None
            return threshold_indices.setdefault(
                _Threshold(*self._convert_to_fraction(endpoint), strict), len(threshold_indices)
            )

        self._planes = [
            [
                (
                    register_threshold(i.low, not i.includes_low),
                    register_threshold(i.high, i.includes_high),
                )
                for i in plane
            ]
            for plane in compiled.planes
        ]
        self._thresholds = list(threshold_indices)

    def __repr__(self) -> str:
        return (
            f"Operator({self.topology!r}, {self.encoding!r}, mapping={self.mapping!r}, "
            f"angle={self.angle!r}, sampling={self.sampling!r})"
        )

    def encode(self, image: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Return codes of shape (planes, H, W), in the smallest sufficient unsigned dtype.

        Every pixel is encoded. `mask` only selects where quantile and mean thresholds are measured.
        """
        pixels, _, compiled = self._prepare_arguments(image, mask)
        codes = np.empty((self.n_planes, *pixels.shape), np.min_scalar_type(self.n_bins - 1))
        _core.encode_image(pixels, compiled, codes, runtime.get_kernel_settings())
        return codes

    def histogram(self, image: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Count the codes of the centres inside `mask`, as int64 of shape (planes, n_bins).

        Neighbours outside `mask` are still sampled.
        """
        pixels, byte_mask, compiled = self._prepare_arguments(image, mask)
        counts = np.zeros((self.n_planes, self.n_bins), np.int64)
        _core.compute_histogram(pixels, byte_mask, compiled, counts, runtime.get_kernel_settings())
        return counts

    def local_histograms(
        self,
        image: ArrayLike,
        window: int = 32,
        step: int = 32,
        mask: ArrayLike | None = None,
    ) -> np.ndarray:
        """Compute the histogram of each window. The cost per pixel is independent of `window`.

        Parameters
        ----------
        image
            It is encoded as by `encode`, so neighbours outside a window or `mask` are sampled.
        window, step
            The side of the windows and the step between them, in pixels. Windows start at (0, 0)
            and lie entirely inside the image.
        mask
            The centres to count.

        Returns
        -------
        ndarray
            Counts, as int32 of shape (rows, columns, planes, n_bins).
        """
        lattice, codes = Lattice(window, step), self.encode(image, mask)
        byte_mask = None if mask is None else convert_to_mask(mask, codes.shape[1:])
        return lattice.compute_histograms(codes, self.n_bins, byte_mask)

    def _convert_to_fraction(self, endpoint: float) -> tuple[float, float]:
        """Return (numerator, denominator). A relative `endpoint` of 0.07 is exactly 7/100."""
        if self._compiled_encoding.units != "relative":
            return endpoint, 1
        return Fraction(endpoint).limit_denominator(10**9).as_integer_ratio()

    def _prepare_arguments(
        self, image: ArrayLike, mask: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray | None, Any]:
        """Return the image, the mask and the operator in the core's formats."""
        units = self._compiled_encoding.units
        pixels = convert_to_image(image, relative=units == "relative")
        if (
            units != "grey"
            and self._compiled_encoding.has_average_reference
            and pixels.dtype.kind == "u"
        ):
            # These dtypes represent a ring's sum exactly, with enough precision left for a
            # threshold.
            pixels = pixels.astype(np.float32 if pixels.dtype == np.uint8 else np.float64)
        byte_mask = None if mask is None else convert_to_mask(mask, pixels.shape)
        encoding = self._resolve_thresholds(pixels, byte_mask), self._planes, units == "relative"
        return pixels, byte_mask, (self._ring, encoding, self._mapping)

    def _resolve_thresholds(
        self, pixels: np.ndarray, byte_mask: np.ndarray | None
    ) -> list[_Threshold]:
        """Return the thresholds, with "quantile" and "mean" units converted to intensities."""
        endpoints = sorted({abs(threshold.numerator) for threshold in self._thresholds} - {0})
        if self._compiled_encoding.units not in ("quantile", "mean") or not endpoints:
            return self._thresholds
        quantiles = endpoints if self._compiled_encoding.units == "quantile" else None
        statistics = _core.compute_difference_statistics(
            pixels, byte_mask, self._ring, quantiles, runtime.get_kernel_settings()
        )
        magnitudes = dict(
            zip(
                endpoints,
                statistics if quantiles else np.multiply(endpoints, statistics),
                strict=True,
            )
        )
        return [
            threshold._replace(
                numerator=math.copysign(
                    magnitudes.get(abs(threshold.numerator), 0), threshold.numerator
                )
            )
            for threshold in self._thresholds
        ]
