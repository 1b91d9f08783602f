import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from mammotex_patterns import CLBP, CSLBP, Concentric, MedianPattern, Runs, Similarity, Spiral

from mammotex import LBP, Circle, Operator
from mammotex.testing import check_encoding, check_mapping, check_topology

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=40)
images = arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.nothing())
rings = st.builds(Circle, st.integers(1, 3), st.sampled_from([4, 8, 10, 16]))


def compute_codes(ring, encoding, image):
    return Operator(ring, encoding, "none").encode(image)


def sample_neighbours(ring, image):
    """Return the neighbours with shape (points, H, W), with edge pixels replicated."""
    padded, (height, width) = np.pad(image.astype(int), 3, "edge"), image.shape
    offsets = Operator(ring, LBP()).offsets.astype(int)
    return np.array([padded[3 - y :, 3 + x :][:height, :width] for x, y in offsets])


def pack_bits(bits):
    return np.tensordot(1 << np.arange(len(bits)), bits, 1)


@deterministic
@given(images, rings, st.integers(0, 40))
def test_cs_lbp_compares_opposite_neighbours(image, ring, threshold):
    first, second = np.split(sample_neighbours(ring, image), 2)
    assert np.array_equal(
        compute_codes(ring, CSLBP(threshold), image), [pack_bits(first - second > threshold)]
    )
    assert Operator(ring, CSLBP(), "none").n_bins == 2 ** (ring.points // 2)


@deterministic
@given(images, rings)
def test_clbp_sign_equals_lbp_and_magnitude_is_invariant_to_gain_and_inversion(image, ring):
    sign_codes, magnitude_codes = compute_codes(ring, CLBP(), image)
    magnitudes = np.abs(sample_neighbours(ring, image) - image)
    assert np.array_equal(sign_codes, compute_codes(ring, LBP(), image)[0])
    assert np.array_equal(magnitude_codes, pack_bits(magnitudes >= magnitudes.mean()))
    assert np.array_equal(
        magnitude_codes, compute_codes(ring, CLBP(), 2000 - 4 * image.astype(int))[1]
    )


@deterministic
@given(images, rings)
def test_median_pattern_sets_half_of_bits_and_is_invariant_to_monotonic_transform(image, ring):
    neighbours, actual = sample_neighbours(ring, image), compute_codes(ring, MedianPattern(), image)
    assert np.array_equal(actual, [pack_bits(neighbours >= np.median(neighbours, axis=0))])
    assert (np.bitwise_count(actual) >= ring.points / 2).all()
    assert np.array_equal(actual, compute_codes(ring, MedianPattern(), image.astype(int) ** 2))


def test_pattern_plugins_satisfy_contracts():
    check_topology(Spiral())
    check_topology(Concentric())
    for encoding in (Similarity(), CSLBP(), CLBP(), MedianPattern()):
        check_encoding(encoding)
    check_mapping(Runs())


def test_spiral_radii_increase_and_concentric_radii_alternate():
    assert np.allclose(np.hypot(*Spiral(1, 4, 4).offsets().T), [1, 2, 3, 4])
    assert np.allclose(np.hypot(*Concentric((2, 5), 3).offsets().T), [2, 5] * 3)


def test_runs_wrap_around_the_ring():
    patterns = np.array([0, 0b11111111, 0b10000001, 0b00110011, 0b01010101], np.uint32)
    assert Runs().bins(patterns, 8).tolist() == [0, 0, 1, 2, 4]
