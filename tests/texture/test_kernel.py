"""The code kernel against the reference implementation, and the invariances of its codes."""

from dataclasses import dataclass
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mammotex
import reference_implementations
from mammotex import LBP, LQP, LSP, LTP, Circle, Interval, Operator

DTYPES = [
    "uint8",
    "uint16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "uint64",
    ">u2",
    "bool",
]
LAYOUTS = {
    "contiguous": lambda a: a,
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda a: np.repeat(a, 3, axis=1)[:, ::3],
}


@dataclass(frozen=True)
class EdgeCaseEncoding:
    """Open, closed and infinite endpoints, and endpoints outside the intensity range."""

    units: str = "grey"
    reference: str = "centre"

    def intervals(self):
        return [
            Interval(0, 0, True, True),
            Interval(-1, 2.5, False, False),
            Interval(-inf, -1.5, True, True),
            Interval(-300, 255, True, False),
            Interval(-1, 0.33, True, True),
            Interval(0, inf, False),
            Interval(),
            [(-inf, -0.7), Interval(0, 0.1, False), (1.3, inf)],
        ]


ENCODINGS = [
    LBP(),
    LTP(5),
    LTP(0),
    LQP((5, 12)),
    LQP((2.5, 70000)),
    LSP((3, 8, 255)),
    LQP((0.02, 0.07), "relative"),
    LTP(0.5, "relative"),
    EdgeCaseEncoding(),
    EdgeCaseEncoding("relative"),
]
seeds = st.integers(0, 2**32 - 1)
sizes = st.sampled_from([1, 2, 3.5, 7])


def draw_topology(max_points):
    points = st.integers(1, max_points)
    return st.one_of(
        st.builds(Circle, sizes, points),
        st.builds(mammotex.Ellipse, sizes, sizes, points),
        st.builds(mammotex.Parabola, sizes, points),
        st.builds(
            mammotex.Hyperbola, sizes, sizes, st.integers(1, max_points // 2).map(lambda n: 2 * n)
        ),
    )


@st.composite
def draw_operator(draw, encodings=ENCODINGS, samplings=("nearest", "bilinear")):
    mapping = draw(st.sampled_from(["none", "ri", "u2", "riu2", "riu4", "riu4"]))
    return Operator(
        draw(draw_topology({"none": 20, "ri": 11, "u2": 11}.get(mapping, 32))),
        draw(st.sampled_from(encodings)),
        mapping,
        draw(st.sampled_from([0, 45, 90, 200.5])),
        draw(st.sampled_from(samplings)),
    )


@st.composite
def draw_image(draw, dtype="uint8", signed=False):
    """Draw noise, a smooth ramp, or noise near the limits of `dtype`."""
    rng, dtype = np.random.default_rng(draw(seeds)), np.dtype(dtype)
    shape = draw(st.integers(1, 14)), draw(st.sampled_from([1, 2, 5, 31, 64, 65, 140]))
    max_value = 1 if dtype.kind == "b" else 4000 if dtype.kind == "f" else np.iinfo(dtype).max
    max_value = min(max_value, 2**31)
    low = -max_value if signed and dtype.kind in "if" else 0
    noise = rng.integers(0, 16, shape)
    ramp = max_value // 2 + np.indices(shape).sum(axis=0) * 3 % 40 + noise // 4
    extremes = np.where(rng.random(shape) < 0.5, low + noise, max_value - noise)
    values = draw(st.sampled_from([rng.integers(low, max_value + 1, shape), ramp, extremes, noise]))
    return values.clip(low, max_value).astype(dtype)


def make_random_mask(shape, seed=0):
    mask = np.random.default_rng(seed).random(shape) < 0.4
    mask[0, 0] = True
    return mask


def count_codes(codes, mask, n_bins):
    return [np.bincount(plane[mask], minlength=n_bins) for plane in codes]


@pytest.mark.parametrize("dtype", DTYPES)
@given(st.data(), draw_operator(), st.sampled_from(list(LAYOUTS)))
def test_operator_matches_reference_implementation(dtype, data, operator, layout):
    relative = getattr(operator.encoding, "units", "") == "relative"
    image = LAYOUTS[layout](data.draw(draw_image(dtype, signed=not relative)))
    mask = LAYOUTS[layout](make_random_mask(image.shape))
    expected = reference_implementations.compute_codes(image, operator)
    assert expected.max() < operator.n_bins
    for backend in mammotex.backends():
        with mammotex.kernels(backend=backend):
            np.testing.assert_array_equal(operator.encode(image), expected)
            histogram = operator.histogram(image, mask)
        assert np.array_equal(histogram, count_codes(expected, mask, operator.n_bins))
        assert (histogram.sum(axis=1) == mask.sum()).all()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("mapping", ["riu4", "u2"])
def test_multiple_bands_match_reference_for_any_thread_count(dtype, threads, mapping):
    image = np.random.default_rng(1).integers(90, 120, (531, 333)).astype(dtype)
    mask = make_random_mask(image.shape)
    mask[100:300] = False
    operator = Operator(Circle(3, 10), LQP((0.02, 0.07), "relative"), mapping)
    expected = reference_implementations.compute_codes(image, operator)
    with mammotex.kernels(threads=threads):
        assert np.array_equal(operator.encode(image), expected)
        assert np.array_equal(
            operator.histogram(image, mask), count_codes(expected, mask, operator.n_bins)
        )


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("threshold", [0.07, 0.02, 0.29, 0.123456789, 0.9999, 1.0, 1.15])
def test_relative_ties_are_exact_at_every_centre(dtype, threshold):
    if dtype == "float32" and threshold in (0.123456789, 0.9999):
        threshold = round(threshold, 2)  # float32 resolves two decimals of a 16-bit centre
    max_value = 255 if dtype == "uint8" else 65535
    centres = np.arange(max_value + 1)[:, None]
    neighbours = [
        np.rint(centres * (1 + sign * threshold)) + step for sign in (1, -1) for step in (-1, 0, 1)
    ]
    image = np.hstack([centres, *neighbours]).clip(0, max_value).astype(dtype)

    class RowTopology:
        def offsets(self):
            return [(x, 0) for x in range(1, 7)]

    for encoding in LTP(threshold, "relative"), LQP((0, threshold), "relative"):
        operator = Operator(RowTopology(), encoding, "none")
        assert np.array_equal(
            operator.encode(image), reference_implementations.compute_patterns(image, operator)
        )


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@given(st.data(), draw_operator([LQP((0.5, 0.8), "quantile"), LTP(0.3, "quantile")], ["nearest"]))
def test_quantile_thresholds_are_measured_inside_the_mask(dtype, data, operator):
    image = data.draw(draw_image(dtype))
    mask = make_random_mask(image.shape)
    assert np.array_equal(
        operator.encode(image, mask), reference_implementations.compute_codes(image, operator, mask)
    )


@dataclass(frozen=True)
class AdaptiveEncoding:
    """An encoding whose thresholds are statistics of the image."""

    units: str
    reference: str

    def intervals(self):
        return [(0, inf), [Interval(high=-0.5, includes_high=True), (0.5, inf)], (0.25, 1)]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("reference", ["centre", "opposite", "next", "mean", "median"])
@settings(max_examples=30)
@given(st.data(), st.integers(1, 32), st.sampled_from(["grey", "relative", "quantile", "mean"]))
def test_each_reference_mode_matches_reference_implementation(
    dtype, reference, data, points, units
):
    encoding = (EdgeCaseEncoding if units in ("grey", "relative") else AdaptiveEncoding)(
        units, reference
    )
    ring = Circle(3.5, points + points % 2 if reference == "opposite" else points)
    operator = Operator(ring, encoding, "none" if points <= 18 else "riu4")
    image = data.draw(draw_image(dtype))
    mask = make_random_mask(image.shape)
    expected = reference_implementations.compute_codes(image, operator, mask)
    for backend in mammotex.backends():
        with mammotex.kernels(backend=backend):
            np.testing.assert_array_equal(operator.encode(image, mask), expected)
            histogram = operator.histogram(image, mask)
        assert np.array_equal(histogram, count_codes(expected, mask, operator.n_bins))


@pytest.mark.parametrize("reference", ["opposite", "next", "mean", "median"])
def test_reference_modes_use_interpolated_neighbours(reference):
    image = np.random.default_rng(0).normal(100, 2, (20, 70))
    operator = Operator(
        Circle(2.5, 10), EdgeCaseEncoding("grey", reference), "none", sampling="bilinear"
    )
    inner = np.s_[:, 4:-4, 4:-4]  # edge replication creates ties, which depend on rounding
    assert np.array_equal(
        operator.encode(image)[inner],
        reference_implementations.compute_patterns(image, operator)[inner],
    )


@pytest.mark.parametrize("reference", ["mean", "median"])
def test_constant_image_equals_its_ring_average(reference):
    image = np.full((5, 5), 0.1, np.float32)
    for points in range(1, 17):
        codes = Operator(Circle(1, points), EdgeCaseEncoding("grey", reference), "none").encode(
            image
        )
        assert (codes[0] == 2**points - 1).all()


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_quantiles_are_exact_with_biased_sample(dtype):
    """At this size, the sample contains every third chunk of 64 pixels, and those are constant."""
    image = np.random.default_rng(0).uniform(0, 255, (2200, 192)).astype(dtype)
    image[:, :68] = 0
    operator = Operator(Circle(2, 4), LQP((0.5, 0.8), "quantile"), "none")
    assert np.array_equal(
        operator.encode(image), reference_implementations.compute_patterns(image, operator)
    )


@given(draw_image(), draw_operator(), st.data(), st.booleans(), st.sampled_from([1, 3]))
def test_local_histograms_count_each_window(image, operator, data, is_masked, threads):
    if operator.n_bins > 5000:
        operator = Operator(operator.topology, operator.encoding)
    window, step = data.draw(st.integers(1, min(image.shape))), data.draw(st.integers(1, 9))
    mask = make_random_mask(image.shape) | (not is_masked)
    with mammotex.kernels(threads=threads):
        actual = operator.local_histograms(image, window, step, mask if is_masked else None)
    codes = operator.encode(image)
    assert actual.shape[:2] == tuple((side - window) // step + 1 for side in image.shape)
    for row, column in np.ndindex(actual.shape[:2]):
        box = np.s_[row * step : row * step + window, column * step : column * step + window]
        assert np.array_equal(
            actual[row, column], count_codes(codes[:, *box], mask[box], operator.n_bins)
        )


def test_local_histograms_are_independent_of_thread_count():
    image = np.random.default_rng(0).integers(0, 9, (400, 300))
    operator = Operator(Circle(1, 8), LBP())
    with mammotex.kernels(threads=1):
        expected = operator.local_histograms(image, 200, 7)
    with mammotex.kernels(threads=3):
        assert np.array_equal(operator.local_histograms(image, 200, 7), expected)
    assert (expected.sum(axis=-1) == 200**2).all()


@given(draw_image(), draw_operator(ENCODINGS[:6]), st.integers(1, 60000))
def test_absolute_thresholds_are_invariant_to_intensity_offset(image, operator, constant):
    assert np.array_equal(operator.encode(image), operator.encode(image.astype(int) + constant))


@settings(max_examples=100)
@given(draw_image(), sizes, st.integers(1, 8), st.sampled_from(["ri", "riu2", "riu4"]))
def test_histograms_are_invariant_to_rotation_and_reflection(image, radius, half_points, mapping):
    operator = Operator(Circle(radius, 2 * half_points), LQP(), mapping)
    transformed_images = [np.rot90(image, 2)]
    if half_points % 2 == 0:
        transformed_images += [np.rot90(image), np.rot90(image, 3)]
    if mapping != "ri":
        transformed_images += [image[::-1], image[:, ::-1]]
    for transformed in transformed_images:
        assert np.array_equal(operator.histogram(transformed), operator.histogram(image))
