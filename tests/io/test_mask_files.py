"""User-supplied masks in every format, and written masks after conversion by an image editor."""

import io

import cv2
import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image

import mammotex
from factories import make_breast_pixels, read_table, write_dicom, write_image, write_table
from mammotex.errors import ImageError
from mammotex.io.masks import PALETTE, MaskFile, encode_mask_png
from mammotex.status import Reason

BREAST_MASK = (make_breast_pixels() > 0).astype(np.uint8)
LABEL_MAP = BREAST_MASK + (make_breast_pixels() > 150)
LABEL_MAP[:40, :15] = 3


def read_label_map(path, pixels=None):
    return MaskFile(path).decode_label_map(make_breast_pixels() if pixels is None else pixels)


def write_palette_png(path, indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    image.save(path)
    return path


@pytest.mark.parametrize("value", [1, 2, 3, 87, 162, 255, 4095])
def test_single_nonzero_value_marks_breast(tmp_path, value):
    mask = write_image(tmp_path / "m.png", BREAST_MASK * np.uint16(value))
    assert np.array_equal(read_label_map(mask), BREAST_MASK)


@pytest.mark.parametrize("colour", [(255, 0, 0), (0, 0, 128), PALETTE[2]])
def test_single_colour_marks_breast(tmp_path, colour):
    Image.fromarray(BREAST_MASK[..., None] * np.array(colour, np.uint8)).save(tmp_path / "m.png")
    assert np.array_equal(read_label_map(tmp_path / "m.png"), BREAST_MASK)
    assert np.array_equal(
        read_label_map(write_palette_png(tmp_path / "p.png", BREAST_MASK, [[9] * 3, colour])),
        BREAST_MASK,
    )


def test_unknown_palette_is_read_by_index(tmp_path):
    colours = [(255, 255, 255), (128, 0, 0), (0, 128, 0), (128, 128, 0)]
    assert np.array_equal(
        read_label_map(write_palette_png(tmp_path / "m.png", LABEL_MAP, colours)), LABEL_MAP
    )


def erase_background(image):
    pixels = np.array(image.convert("RGBA"))
    pixels[LABEL_MAP == 0] = (*PALETTE[1], 0)
    return Image.fromarray(pixels)


EDITOR_CONVERSIONS = {
    "unchanged": lambda image: image,
    "RGB": lambda image: image.convert("RGB"),
    "RGBA": lambda image: image.convert("RGBA"),
    "erased to transparent": erase_background,
    "grayscale": lambda image: image.convert("L"),
    "reordered": lambda image: image.remap_palette([2, 3, 0, 1]),
    "web palette": lambda image: image.convert("RGB").convert("P", dither=Image.Dither.NONE),
    "shifted colours": lambda image: image.convert("RGB").point(lambda value: value * 0.95 + 4),
}


@pytest.mark.parametrize("conversion", EDITOR_CONVERSIONS)
def test_encoded_mask_round_trips_through_editor_conversions(tmp_path, conversion):
    encoded = Image.open(io.BytesIO(encode_mask_png(LABEL_MAP)))
    assert np.array_equal(np.asarray(encoded), LABEL_MAP)
    assert len(encoded.convert("RGB").getcolors()) == 4
    EDITOR_CONVERSIONS[conversion](encoded).save(tmp_path / "m.png")
    assert np.array_equal(read_label_map(tmp_path / "m.png"), LABEL_MAP)


def test_blurred_palette_colours_map_to_original_labels(tmp_path):
    expected = np.where(LABEL_MAP == 3, 1, LABEL_MAP)
    Image.fromarray(cv2.GaussianBlur(PALETTE[expected], (3, 3), 0.5)).save(tmp_path / "m.png")
    assert (read_label_map(tmp_path / "m.png") == expected).mean() > 0.999


@pytest.mark.parametrize("name", ["m.nii", "m.nii.gz", "m.nrrd"])
@pytest.mark.parametrize("is_x_first", [True, False])
@pytest.mark.parametrize("is_square", [True, False])
def test_nifti_and_nrrd_masks_are_read_in_either_axis_order(tmp_path, name, is_x_first, is_square):
    pixels, label_map = (
        np.pad(array, ((0, 0), (0, 75 * is_square))) for array in (make_breast_pixels(), LABEL_MAP)
    )
    volume = (label_map.T if is_x_first else label_map)[..., None].astype(np.float32)
    if name.endswith("nrrd"):
        nrrd.write(str(tmp_path / name), volume)
    else:
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(tmp_path / name)
    assert np.array_equal(read_label_map(tmp_path / name, pixels), label_map)


def test_dicom_mask_is_read_as_stored_values(tmp_path):
    assert np.array_equal(read_label_map(write_dicom(tmp_path / "m", LABEL_MAP)), LABEL_MAP)


@pytest.mark.parametrize(
    ("mask", "value_pattern"),
    [
        pytest.param(BREAST_MASK[:, ::-1], r".*\b\d+%", id="mirrored"),
        pytest.param(1 - BREAST_MASK, r".*\b0%", id="inverted"),
        pytest.param(BREAST_MASK * 0, r"[^%]*$", id="empty"),  # reported without an overlap
        pytest.param(BREAST_MASK[::2, ::2], ".*88×125.*175×250", id="wrong size"),
        pytest.param(
            make_breast_pixels(), rf".*\b{len(np.unique(make_breast_pixels()))}\b", id="many values"
        ),
    ],
)
def test_invalid_mask_error_names_file(tmp_path, mask, value_pattern):
    with pytest.raises(ImageError, match=rf"m7\.png{value_pattern}") as raised:
        read_label_map(write_image(tmp_path / "m7.png", mask))
    assert raised.value.reason_code == Reason.INVALID_MASK


@pytest.mark.parametrize("name", ["missing.png", "directory", "text.png", "truncated.png"])
def test_unreadable_mask_file_raises_invalid_mask(tmp_path, name):
    (tmp_path / "directory").mkdir()
    (tmp_path / "text.png").write_text("not an image")
    (tmp_path / "truncated.png").write_bytes(encode_mask_png(LABEL_MAP)[:900])
    with pytest.raises(ImageError, match=name) as raised:
        read_label_map(tmp_path / name)
    assert raised.value.reason_code == Reason.INVALID_MASK


def test_small_region_and_full_image_mask_pass_overlap_check(tmp_path):
    region = np.zeros_like(BREAST_MASK)
    region[110:140, 20:50] = 1
    for mask in (region, np.ones_like(BREAST_MASK)):
        assert np.array_equal(read_label_map(write_image(tmp_path / "m.png", mask)), mask)


def test_masks_round_trip_in_stored_pixel_orientation(tmp_path):
    image = write_dicom(
        tmp_path / "in/a", np.rot90(make_breast_pixels()), PatientOrientation=["FR", "P"]
    )
    (estimated,) = mammotex.segment(image, tmp_path / "out", jobs=1).images
    written_mask = tmp_path / "out" / read_table(tmp_path / "out/images.csv")[0]["mask"]
    assert ((np.asarray(Image.open(written_mask)) > 0) == np.rot90(BREAST_MASK)).mean() > 0.95

    outline = write_image(tmp_path / "outline.png", np.rot90(BREAST_MASK))
    rows = [{"path": image, "mask": mask} for mask in (written_mask, outline)]
    supplied, supplied_outline = mammotex.segment(
        write_table(tmp_path / "t.csv", rows), jobs=1
    ).images
    assert supplied["percent_density"] == pytest.approx(estimated["percent_density"], abs=0.5)
    sources = [row["mask_source"] for row in (estimated, supplied, supplied_outline)]
    assert sources == ["estimated", "supplied", "supplied-outline"]
