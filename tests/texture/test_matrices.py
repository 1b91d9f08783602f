"""Co-occurrence, run lengths and first-order statistics, against IBSI and scikit-image."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

import mammotex
import reference_implementations
from mammotex.errors import ImageError, UsageError
from mammotex.texture.radiomics import GLCM, FirstOrder

# The digital phantom of the Image Biomarker Standardisation Initiative (Zwanenburg et al. 2020), as
# four slices, with a dot outside the mask. The values are IBSI's, for "2D, averaged".
SLICES = [
    "14411 14611 41641 44641",
    "14411 11611 .1311 44611",
    "144.. 11111 11.11 11611",
    "144.. 11111 11111 11611",
]
PHANTOM = np.array([[list(row) for row in s.replace(".", "0").split()] for s in SLICES], int)
PUBLISHED_GLCM = {
    "joint_maximum": 0.519,
    "joint_average": 2.14,
    "joint_variance": 2.69,
    "joint_entropy": 2.05,
    "difference_average": 1.42,
    "difference_variance": 2.9,
    "difference_entropy": 1.4,
    "sum_average": 4.28,
    "sum_variance": 5.47,
    "sum_entropy": 1.6,
    "angular_second_moment": 0.368,
    "contrast": 5.28,
    "dissimilarity": 1.42,
    "inverse_difference": 0.678,
    "normalised_inverse_difference": 0.851,
    "inverse_difference_moment": 0.619,
    "normalised_inverse_difference_moment": 0.899,
    "inverse_variance": 0.0567,
    "correlation": -0.0121,
    "autocorrelation": 5.09,
    "cluster_tendency": 5.47,
    "cluster_shade": 7,
    "cluster_prominence": 79.1,
    "information_correlation_1": -0.155,
    "information_correlation_2": 0.487,
}
PUBLISHED_GLRLM = {
    "short_runs_emphasis": 0.641,
    "long_runs_emphasis": 3.78,
    "low_grey_level_run_emphasis": 0.604,
    "high_grey_level_run_emphasis": 9.82,
    "short_run_low_grey_level_emphasis": 0.294,
    "short_run_high_grey_level_emphasis": 8.57,
    "long_run_low_grey_level_emphasis": 3.14,
    "long_run_high_grey_level_emphasis": 17.4,
    "grey_level_non_uniformity": 5.2,
    "normalised_grey_level_non_uniformity": 0.46,
    "run_length_non_uniformity": 6.12,
    "normalised_run_length_non_uniformity": 0.492,
    "run_percentage": 0.627,
    "grey_level_variance": 3.35,
    "run_length_variance": 0.761,
    "run_entropy": 2.17,
}
PUBLISHED_FIRST_ORDER = {
    "mean": 2.15,
    "variance": 3.05,
    "skewness": 1.08,
    "kurtosis": -0.355,
    "median": 1,
    "minimum": 1,
    "10th_percentile": 1,
    "90th_percentile": 4,
    "maximum": 6,
    "interquartile_range": 3,
    "range": 5,
    "mean_absolute_deviation": 1.55,
    "robust_mean_absolute_deviation": 1.11,
    "median_absolute_deviation": 1.15,
    "coefficient_of_variation": 0.812,
    "quartile_coefficient_of_dispersion": 0.6,
    "energy": 567,
    "root_mean_square": 2.77,
}


def round_to_three_digits(features):
    return {name: float(f"{value:.3g}") for name, value in features.items()}


@pytest.mark.parametrize(
    ("function", "published"), [(mammotex.glcm, PUBLISHED_GLCM), (mammotex.glrlm, PUBLISHED_GLRLM)]
)
def test_matrix_features_match_ibsi_values(function, published):
    slices = [function(plane - 1, plane > 0, levels=6) for plane in PHANTOM]
    assert round_to_three_digits(reference_implementations.average_features(slices)) == published


def test_first_order_statistics_match_ibsi_values():
    image = np.vstack(PHANTOM).astype(np.float32)
    actual = FirstOrder().describe(mammotex.Region(image, image > 0, 2))
    assert round_to_three_digits(actual) == PUBLISHED_FIRST_ORDER


def test_glcm_equals_scikit_image_in_each_window():
    ramp = np.add.outer(np.arange(70), np.arange(90)) // 8
    binned = (ramp + np.random.default_rng(0).integers(0, 12, ramp.shape)).astype(np.uint8)
    binned[:32, :32] = 7
    actual = mammotex.glcm(binned, window=32, step=16)
    assert actual["contrast"].shape == (3, 4)
    name_by_property = {"homogeneity": "inverse_difference_moment", "ASM": "angular_second_moment"}
    name_by_property |= {name: name for name in ("contrast", "dissimilarity", "correlation")}
    for row, column in np.ndindex(3, 4):
        window = binned[16 * row :, 16 * column :][:32, :32]
        matrix = graycomatrix(window, [1], np.arange(4) * np.pi / 4, 32, True, True)
        for property_name, name in name_by_property.items():
            assert actual[name][row, column] == pytest.approx(
                graycoprops(matrix, property_name).mean()
            )


@settings(max_examples=40)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([1, 2, 6, 40, 300]),
    st.integers(3, 9),
    st.integers(3, 10),
    st.integers(1, 2),
    st.sampled_from([0.1, 0.7, 1]),
)
def test_each_window_matches_reference_implementation(
    seed, levels, window, step, distance, mask_fraction
):
    random = np.random.default_rng(seed)
    binned = np.repeat(random.integers(0, levels, (10, 7)), 2, axis=1)
    mask = random.random(binned.shape) < mask_fraction
    mask[0, 0] = True
    masked = np.where(mask, binned, -5)
    glcm_maps, glrlm_maps = (
        mammotex.glcm(masked, mask, levels, distance, window, step),
        mammotex.glrlm(masked, mask, levels, window, step),
    )
    for index in np.ndindex(glcm_maps["contrast"].shape):
        box = tuple(slice(coordinate * step, coordinate * step + window) for coordinate in index)
        for maps, expected in (
            (
                glcm_maps,
                reference_implementations.compute_glcm(binned[box], mask[box], levels, distance),
            ),
            (glrlm_maps, reference_implementations.compute_glrlm(binned[box], mask[box], levels)),
        ):
            actual = {name: values[index] for name, values in maps.items()}
            expected = expected or dict.fromkeys(actual, np.nan)
            assert actual == pytest.approx(expected, rel=1e-9, abs=1e-6, nan_ok=True)


def test_full_image_with_long_runs_matches_reference_implementation():
    binned = np.zeros((60, 300), np.uint8)
    binned[40:, 100:] = 3
    full_mask = np.ones(binned.shape, bool)
    assert mammotex.glcm(binned) == pytest.approx(
        reference_implementations.compute_glcm(binned, full_mask, 32, 1)
    )
    assert mammotex.glrlm(binned) == pytest.approx(
        reference_implementations.compute_glrlm(binned, full_mask, 32)
    )


@pytest.mark.parametrize("function", [mammotex.glcm, mammotex.glrlm])
def test_features_are_independent_of_band_size_and_thread_count(function, monkeypatch):
    binned = np.random.default_rng(0).integers(0, 32, (200, 180))
    with mammotex.kernels(threads=3):
        expected = function(binned, window=20, step=7)
    monkeypatch.setattr("mammotex.texture.lattice.BAND_PIXELS", 20_000)
    np.testing.assert_equal(function(binned, window=20, step=7), expected)


@pytest.mark.parametrize(
    ("binning", "expected"),
    [("range", [0, 0, 1, 3]), ("quantile", [0, 1, 2, 3]), ("grey", [0, 1, 1, 2])],
)
def test_bin_edges_use_only_masked_pixels(binning, expected):
    image = np.array([[60, 70, 85, 160, 255]], np.float32)
    region = mammotex.Region(image, image < 255, 1)
    assert GLCM(4, binning).bin_intensities(region)[region.mask].tolist() == expected


@pytest.mark.parametrize(
    ("overrides", "error_type", "pattern"),
    [
        ({"levels": 1}, ImageError, "binned.*0 to 0.*0 to 1"),
        ({"binned": np.eye(8) / 2}, ImageError, r"binned.*0\.5"),
        ({"binned": np.full((8, 8), np.nan)}, ImageError, "binned.*nan"),
        ({"binned": np.zeros((2, 2, 2))}, ImageError, r"binned.*\(2, 2, 2\)"),
        ({"levels": 10**6}, UsageError, "levels.*1000000"),
        ({"window": 9}, UsageError, "window=9.*8×8"),
        ({"window": 0}, UsageError, r"window.*\b0"),
        ({"step": 2}, UsageError, "step=2.*window"),
        ({"window": 4, "distance": 4}, UsageError, "distance.*4"),
        ({"mask": np.zeros((8, 8))}, ImageError, "mask.*empty"),
    ],
)
def test_glcm_rejects_invalid_arguments(overrides, error_type, pattern):
    with pytest.raises(error_type, match=pattern) as caught:
        mammotex.glcm(**{"binned": np.eye(8, dtype=int)} | overrides)
    assert caught.value.reason_code == error_type.reason_code
