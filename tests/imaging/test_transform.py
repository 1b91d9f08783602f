"""Any sequence of crops, flips and rotations maps back to the file's pixel grid."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammotex import ImageError, Mammogram, Masks, UsageError
from mammotex.imaging.transform import ImageTransform

OPERATIONS = st.lists(
    st.tuples(st.sampled_from(["crop", "flip", "rotate", "transpose"]), st.integers(-5, 5)),
    max_size=6,
)


def apply_operations(mammogram, operations):
    """Return the changed image, and the same changes applied to its pixels by NumPy."""
    expected = mammogram.pixels
    for name, value in operations:
        if name == "crop":
            box = slice(abs(value) % 3, None), slice(None, -1 - abs(value) % 2)
            mammogram, expected = mammogram.crop(*box), expected[box]
        elif name == "flip":
            mammogram, expected = mammogram.flip(value % 2), np.flip(expected, value % 2)
        elif name == "rotate":
            mammogram, expected = mammogram.rotate(value), np.rot90(expected, value)
        else:
            mammogram, expected = mammogram.transpose(), expected.T
    return mammogram, expected


@given(OPERATIONS)
def test_transform_maps_the_file_grid_to_the_pixels(operations):
    original = np.arange(15 * 17, dtype=np.float32).reshape(15, 17)
    actual, expected = apply_operations(Mammogram(original), operations)
    assert np.array_equal(actual.pixels, expected)
    assert np.array_equal(actual.transform.apply(original), expected)
    assert actual.transform.shape == expected.shape
    restored = actual.transform.restore_orientation(expected)
    assert np.array_equal(restored.ravel(), np.sort(expected, axis=None))


@given(OPERATIONS)
def test_supplied_labels_return_to_their_file_positions(operations):
    labels = np.random.default_rng(0).integers(1, 4, (15, 17), np.uint8)
    indices = np.arange(labels.size, dtype=np.float32).reshape(labels.shape)
    mammogram = apply_operations(Mammogram(indices, supplied_labels=labels), operations)[0]
    masks = Masks.from_label_map(np.ascontiguousarray(mammogram.get_supplied_labels()))
    expected = labels * np.isin(indices, mammogram.pixels)
    assert np.array_equal(mammogram.transform.restore_label_map(masks), expected)


def test_label_map_of_a_reduced_image_has_the_file_shape():
    transform = ImageTransform.from_file_shape((41, 30), step=4).select(np.s_[::-1], np.s_[:])
    breast = np.zeros(transform.shape, bool)
    breast[:3] = True  # the file's last rows, because of the flip
    labels = transform.restore_label_map(Masks(breast, np.zeros_like(breast)))
    assert labels.shape == (41, 30)
    assert np.flatnonzero(labels.all(axis=1)).tolist() == list(range(30, 41))


def test_quarter_turn_exchanges_the_pixel_sides():
    rotated = Mammogram(np.zeros((4, 6), np.float32), 0.1, aspect=2).rotate(1)
    assert (rotated.pixel_mm, rotated.aspect) == (0.2, 0.5)


def test_thumbnail_is_kept_for_new_metadata_but_not_for_new_pixels():
    mammogram = Mammogram(np.ones((40, 30), np.float32))
    assert replace(mammogram, view="CC").thumbnail is mammogram.thumbnail
    assert replace(mammogram, pixels=2 * mammogram.pixels).thumbnail.mean() == pytest.approx(2)


def test_crop_rejects_a_step_and_an_empty_result():
    mammogram = Mammogram(np.zeros((4, 6), np.float32))
    with pytest.raises(UsageError, match=r"slice\(None, None, 2\)"):
        mammogram.crop(np.s_[::2], np.s_[:])
    with pytest.raises(ImageError) as caught:
        mammogram.crop(np.s_[4:], np.s_[:])
    assert caught.value.reason_code == "too-small"
