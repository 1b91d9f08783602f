"""Processing one image: the decoded resolution, the header's metadata and the cache key."""

import cv2
import numpy as np
import pytest
from pydicom import uid

import mammotex
from factories import PIXEL_MM, make_breast_pixels, scale_to_bit_depth, write_dicom, write_image
from mammotex.batch.worker import create_job, process_image
from mammotex.data.records import ImageRecord
from mammotex.io.loading import open_image
from mammotex.options import resolve_options
from mammotex.pipeline import Pipeline
from mammotex.storage.hashing import hash_file

WINDOW_TAGS = {"BitsStored": 12, "WindowCenter": 2048, "WindowWidth": 4096}


@pytest.fixture
def pipeline():
    return Pipeline.from_recipe(mammotex.load_recipe("default"), with_features=False)


@pytest.fixture
def large_dicom(tmp_path):
    """A JPEG 2000 image whose sides are odd, so that no downsampling factor divides them."""
    pixels = cv2.resize(scale_to_bit_depth(make_breast_pixels(), 12), (1401, 2003))
    tags = WINDOW_TAGS | {"ImagerPixelSpacing": [0.1, 0.1]}
    return write_dicom(tmp_path / "a", pixels, uid.JPEG2000Lossless, **tags)


def process_file(pipeline, path, pixel_mm=None, **job_fields):
    job = create_job([pipeline], resolve_options({}), **job_fields)
    result = process_image(job, ImageRecord(path, pixel_mm=pixel_mm))
    assert result.status.is_ok, result.status
    return result


def test_reduced_jpeg_2000_decoding_matches_full_decoding(large_dicom, pipeline, monkeypatch):
    def process_with_min_side(min_side):
        monkeypatch.setitem(vars(pipeline), "min_side", min_side)
        output = process_file(pipeline, large_dicom, with_intermediates=True).output
        mammogram, masks, _, _ = output.get_intermediates()
        transform = mammogram.transform
        return transform.step, output.measurements, transform.restore_label_map(masks)

    full_step, expected, expected_labels = process_with_min_side(None)
    reduced_step, actual, actual_labels = process_with_min_side(480)
    assert (full_step, reduced_step) == (1, 4)
    assert actual.breast_cm2 == pytest.approx(expected.breast_cm2, rel=0.01)
    assert actual.percent_density == pytest.approx(expected.percent_density, abs=1)
    assert actual_labels.shape == expected_labels.shape == (2003, 1401)
    assert (actual_labels == expected_labels).mean() > 0.98


def test_reduced_decoding_preserves_intensities(large_dicom):
    reader = open_image(large_dicom)
    assert np.abs(reader.read(step=8).pixels - reader.read().pixels[::8, ::8]).mean() < 0.5
    assert reader.read(step=1024).transform.step == 1  # the stream has too few resolution levels


@pytest.mark.parametrize("tags", [{"WindowWidth": ...}, {"PixelPaddingValue": ("US", 4095)}])
def test_image_with_padding_or_without_window_is_decoded_in_full(tmp_path, tags):
    pixels = scale_to_bit_depth(make_breast_pixels(), 12)
    path = write_dicom(tmp_path / "a", pixels, uid.JPEG2000Lossless, **WINDOW_TAGS | tags)
    assert open_image(path).read(step=2).pixels.shape == pixels.shape


def test_file_replaced_during_processing_does_not_corrupt_cache(tmp_path, pipeline, monkeypatch):
    path = write_image(tmp_path / "a.png", make_breast_pixels(0.1))
    expected = process_file(pipeline, path, PIXEL_MM).output.measurements

    def replace_file(directory, key):
        write_image(path, make_breast_pixels(0.8))

    with monkeypatch.context() as patch:
        patch.setattr("mammotex.batch.cache.load_entry", replace_file)
        first = process_file(pipeline, path, PIXEL_MM, cache_versions=["1"])
    assert hash_file(path) != first.file_digest
    write_image(path, make_breast_pixels(0.1))
    second = process_file(pipeline, path, PIXEL_MM, cache_versions=["1"])
    assert first.output.measurements == second.output.measurements == expected
    assert first.file_digest == second.file_digest == hash_file(path)


def test_header_supplies_scanner_and_pixel_aspect(tmp_path, pipeline):
    tags = {"Manufacturer": "Acme", "ManufacturerModelName": "M 2"}
    path = write_dicom(tmp_path / "a", make_breast_pixels(), ImagerPixelSpacing=[0.9, 0.8], **tags)
    from_header, from_table = (process_file(pipeline, path, pixel_mm) for pixel_mm in (None, 0.8))
    assert from_header.scanner == "Acme M 2"
    assert from_header.output.measurements.breast_cm2 == from_table.output.measurements.breast_cm2
