import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mammotex
import reference_implementations
from mammotex.errors import ImageError, MammotexError, UsageError


@st.composite
def draw_point_pattern(draw):
    """Draw a code plane and an irregular mask. Codes range from frequent to one or two points."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = draw(st.integers(1, 45)), draw(st.integers(1, 70))
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    mask = np.hypot(y - 0.5, x - 0.3) < draw(st.sampled_from([0.45, 0.6, 2]))
    mask &= rng.random(shape) > draw(st.sampled_from([0, 0.003]))
    mask[shape[0] // 2, shape[1] // 3] = True
    plane = np.minimum(rng.geometric(0.6, shape) - 1, 8)
    plane[(y < 0.3) & (x < 0.4) & (plane == 1)] = 9  # a cluster,
    plane[shape[0] * 3 // 4, shape[1] * 2 // 3] = 9  # and one point far from it
    return plane.astype(draw(st.sampled_from(["uint8", "uint16", "int64"]))), mask


def assert_close(actual, expected, tolerance):
    assert np.array_equal(np.isnan(actual), np.isnan(expected))
    scale = np.fmax(expected, np.pi * np.arange(1, actual.shape[1] + 1) ** 2)
    assert not (np.abs(actual - expected) > tolerance * scale).any()


@given(draw_point_pattern(), st.sampled_from([1, 4, 10, 18]))
def test_k_inhom_matches_reference_implementation(pattern, r_max):
    plane, mask = pattern
    intensity = np.exp(np.random.default_rng(0).normal(-20, 3, mask.shape))
    expected_with_intensity = reference_implementations.compute_k_inhom(
        plane, mask, 11, r_max, intensity
    )
    expected_without_intensity = reference_implementations.compute_k_inhom(plane, mask, 11, r_max)
    for backend in mammotex.backends():
        with mammotex.kernels(backend=backend):
            k = mammotex.k_inhom(plane, mask, n_codes=11, r_max=r_max, intensity=intensity)
            np.testing.assert_allclose(k, expected_with_intensity, rtol=1e-5)
            assert_close(
                mammotex.k_inhom(plane, mask, n_codes=11, r_max=r_max),
                expected_without_intensity,
                0.003,
            )


@pytest.mark.parametrize("gap", range(10, 200, 12))
def test_k_inhom_is_accurate_for_point_at_any_distance_from_cluster(gap):
    plane = np.zeros((80, 260), np.uint8)
    plane[20:50, 12:40] = plane[30, 40 + gap] = 1
    plane[plane == 0] = 2
    mask = np.ones(plane.shape, bool)
    expected = reference_implementations.compute_k_inhom(plane, mask, 2, 5)
    assert_close(mammotex.k_inhom(plane, mask, 3, 5)[:2], expected, 0.003)


def test_k_inhom_matches_spatstat():
    """The stored values come from `tools/spatstat_reference.py`."""
    for case in json.loads(Path(__file__).with_name("spatstat.json").read_text()):
        plane = np.array([list(row) for row in case["rows"]])
        k = mammotex.k_inhom(plane == "x", plane != " ", n_codes=2, r_max=len(case["k"]))
        assert_close(k[1:], np.array([case["k"]]), 0.003)


def test_k_inhom_is_independent_of_thread_count_and_stacking():
    planes = np.random.default_rng(0).integers(0, 9, (3, 200, 180), np.uint8)
    with mammotex.kernels(threads=1):
        expected = [mammotex.k_inhom(plane, None, 9) for plane in planes]
    with mammotex.kernels(threads=3):
        assert np.array_equal(mammotex.k_inhom(planes, None, 9), expected)


def test_k_spectrum_counts_nan_as_zero():
    plane = np.random.default_rng(0).integers(0, 2, (9, 30))
    k = mammotex.k_inhom(plane, None, 3, 10)
    assert np.isnan(k[:, 4:]).all()
    expected = (k[:2, :4] - np.pi * np.arange(1, 5) ** 2).sum(axis=1) / 10
    assert mammotex.k_spectrum(plane, None, 3, 10) == pytest.approx([*expected, 0])


@pytest.mark.parametrize(
    ("overrides", "error_type", "pattern"),
    [
        ({"n_codes": 1}, MammotexError, "n_codes is 1"),
        ({"plane": -np.eye(4, dtype=int)}, ImageError, "plane.*-1"),
        ({"plane": np.eye(4)}, ImageError, "plane.*float64"),
        ({"mask": np.zeros((4, 4))}, ImageError, "mask.*empty"),
        ({"mask": np.ones((4, 5))}, ImageError, r"mask.*\(4, 5\)"),
        ({"r_max": 10**6}, UsageError, "r_max.*1000000"),
        ({"intensity": np.eye(4)}, MammotexError, "intensity.*positive"),
        ({"intensity": np.full((4, 4), np.nan)}, MammotexError, "intensity.*positive"),
    ],
)
def test_k_inhom_rejects_invalid_arguments(overrides, error_type, pattern):
    arguments = {"plane": np.eye(4, dtype=np.uint8), "mask": np.ones((4, 4)), "n_codes": 2}
    with pytest.raises(error_type, match=pattern) as caught:
        mammotex.k_inhom(**arguments | overrides)
    assert caught.value.reason_code == error_type.reason_code
