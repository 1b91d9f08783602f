"""Intensities, pixel spacing and decoding, compared with the formulas of the DICOM standard."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut

import mammotex
from factories import COMPRESSED, make_breast_pixels, make_dataset, scale_to_bit_depth, write_dicom
from mammotex.errors import ImageError
from mammotex.io.dicom.pixels import decode_pixel_data
from mammotex.io.readers import translate_decoder_errors
from mammotex.status import Reason

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
SIGNED = (RAMP.astype(int) - 2048).astype(np.int16)
UNCOMPRESSED = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
]
# pydicom warns about the files that these tests make invalid on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def read_intensities(tmp_path):
    def write_and_read(pixels=RAMP, **tags):
        path = write_dicom(tmp_path / "a", pixels, **{"BitsStored": 12} | tags)
        return mammotex.read_mammogram(path).pixels

    return write_and_read


def is_close(actual, expected_fractions):
    return np.allclose(actual, 255 * np.clip(expected_fractions, 0, 1), atol=1e-3)


def make_lut_sequence(first_value, table, as_bytes=False, bits=12):
    data = ("OW", table.astype("<u2").tobytes()) if as_bytes else ("US", table.tolist())
    return [
        make_dataset(
            LUTDescriptor=("SS" if first_value < 0 else "US", [len(table), first_value, bits]),
            LUTData=data,
        )
    ]


@pytest.mark.parametrize("syntax", [*UNCOMPRESSED, *COMPRESSED], ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_transfer_syntaxes_decode_to_equal_intensities(read_intensities, syntax, bits):
    pixels = make_breast_pixels() if bits == 8 else scale_to_bit_depth(make_breast_pixels(), bits)
    assert np.allclose(
        read_intensities(pixels, syntax=syntax, BitsStored=bits), make_breast_pixels(), atol=0.04
    )


@pytest.mark.parametrize("syntax", [*UNCOMPRESSED, *COMPRESSED], ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("kept_fraction", [0.3, 0.9])
@pytest.mark.parametrize("end_marker", [b"", b"\xff\xd9"])
def test_truncated_stream_raises_corrupt_file(read_intensities, syntax, kept_fraction, end_marker):
    def truncate_stream(stream):
        return bytes(stream[: int(kept_fraction * len(stream)) // 2 * 2]) + end_marker

    with pytest.raises(ImageError) as raised:
        read_intensities(
            scale_to_bit_depth(make_breast_pixels(), 12), syntax=syntax, damage=truncate_stream
        )
    assert raised.value.reason_code == Reason.CORRUPT_FILE


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("step", [1, 2])
def test_stream_larger_than_header_is_rejected(tmp_path, syntax, step):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", RAMP, syntax, BitsStored=12))
    dataset.Rows = dataset.Columns = 32
    with pytest.raises(ImageError) as raised, translate_decoder_errors():
        decode_pixel_data(dataset, step)
    assert raised.value.reason_code == Reason.CORRUPT_FILE


@pytest.mark.parametrize("bits", [8, 9, 12, 16])
@pytest.mark.parametrize(
    ("step", "expected_step", "expected_shape"),
    [(2, 2, (51, 34)), (4, 4, (26, 17)), (8, 1, (101, 67))],  # the stream has two wavelet levels
)
def test_jpeg_2000_is_reduced_if_stream_has_enough_levels(
    tmp_path, bits, step, expected_step, expected_shape
):
    value = 2**bits - 3
    pixels = np.full((101, 67), value, np.uint8 if bits == 8 else np.uint16)
    stream = imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True, bitspersample=bits, resolutions=3
    )
    syntax = uid.JPEG2000Lossless
    path = write_dicom(tmp_path / "a", pixels, syntax, lambda _: stream, BitsStored=bits)
    actual = decode_pixel_data(pydicom.dcmread(path), step)
    assert (actual.step, actual.bits) == (expected_step, bits)
    assert np.array_equal(actual.values, np.full(expected_shape, value))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"Rows": 0}, Reason.CORRUPT_FILE),
        ({"PixelData": b""}, Reason.CORRUPT_FILE),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, Reason.COLOUR_IMAGE),
    ],
)
def test_unusable_dataset_sets_reason_code(tmp_path, tags, expected):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", RAMP))
    dataset.update(tags)
    with pytest.raises(ImageError) as raised:
        mammotex.read_mammogram(dataset)
    assert raised.value.reason_code == expected


def test_error_omits_corrupt_transfer_syntax_value(tmp_path):
    path = write_dicom(tmp_path / "a", RAMP, uid.JPEGLSLossless)
    syntax = uid.JPEGLSLossless.encode()
    path.write_bytes(path.read_bytes().replace(syntax, b"Doe^Jane".ljust(len(syntax), b"0")))
    with pytest.raises(ImageError) as raised:
        mammotex.read_mammogram(path)
    assert raised.value.reason_code == Reason.UNSUPPORTED_FORMAT
    assert "Doe^Jane" not in str(raised.value)


def test_window_functions_match_standard_formulas(read_intensities):
    window = {"WindowCenter": [1000, 5], "WindowWidth": [801, 5]}
    assert is_close(read_intensities(**window), (RAMP - 999.5) / 800 + 0.5)
    assert is_close(
        read_intensities(**window, VOILUTFunction="LINEAR_EXACT"), (RAMP - 1000.0) / 801 + 0.5
    )
    sigmoid = 1 / (1 + np.exp(-4 * (RAMP - 1000.0) / 801))
    assert is_close(read_intensities(**window, VOILUTFunction="SIGMOID"), sigmoid)


def test_modality_lut_is_applied_before_window(read_intensities):
    window = {"WindowCenter": 0.5, "WindowWidth": 1001}
    assert is_close(
        read_intensities(RescaleSlope=2, RescaleIntercept=-3000, **window), RAMP / 500 - 2.5
    )
    halved = make_lut_sequence(0, np.arange(4096) // 2)
    assert is_close(read_intensities(ModalityLUTSequence=halved, **window), RAMP // 2 / 1000 + 0.5)


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize(("pixels", "first_value"), [(RAMP, 100), (SIGNED, -1948)])
def test_voi_lut_overrides_window_and_is_applied_once(
    read_intensities, as_bytes, pixels, first_value
):
    table = make_lut_sequence(first_value, 2 * np.arange(2048), as_bytes)
    actual = read_intensities(pixels, VOILUTSequence=table, WindowCenter=9, WindowWidth=9)
    assert is_close(actual, 2 * np.clip(RAMP - 100.0, 0, 2047) / 4095)


@pytest.mark.parametrize(
    "tags",
    [
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"PresentationLUTShape": "INVERSE"},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
    ],
)
@pytest.mark.parametrize("window", [{}, {"WindowCenter": 2048, "WindowWidth": 4096}])
def test_inversion_is_applied_once(read_intensities, tags, window):
    assert is_close(read_intensities(4095 - RAMP, **tags, **window), RAMP / 4095)


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("used_bits", [8, 12, 15])
def test_voi_lut_is_scaled_by_used_bits(read_intensities, bits, used_bits):
    table = np.linspace(0, 2**used_bits - 1, 4096).round().astype(int)
    assert is_close(
        read_intensities(VOILUTSequence=make_lut_sequence(0, table, bits=bits)),
        table[RAMP] / (2**used_bits - 1),
    )


def test_narrow_window_applies_only_with_small_rescale_slope(read_intensities):
    window = {"WindowCenter": 0.25, "WindowWidth": 0.5}
    assert is_close(read_intensities(RescaleSlope=0.0002, **window), RAMP * 0.0004)
    assert is_close(read_intensities(RescaleSlope=0.0002), RAMP * 0.0002)
    assert is_close(read_intensities(**window), RAMP / 4095)


@pytest.mark.parametrize("pixels", [RAMP, SIGNED])
def test_values_are_shifted_by_high_bit(read_intensities, pixels):
    assert is_close(read_intensities(pixels << 4, HighBit=15), RAMP / 4095)
    assert is_close(read_intensities(pixels << 2, HighBit=13), RAMP / 4095)


def test_high_bit_is_ignored_if_upper_bits_are_zero(read_intensities):
    assert is_close(read_intensities(HighBit=15, WindowCenter=2048, WindowWidth=4096), RAMP / 4095)


@pytest.mark.parametrize(
    ("pixels", "bits", "signed", "min_value"),
    [
        (RAMP * 4, 14, 0, 0),
        (SIGNED * 4, 14, 1, -8192),
        (SIGNED.view("u2") & 0xFFF, 12, 1, -2048),  # only the header declares signed values
        ((RAMP << 4).view("i2"), 16, 0, 0),  # the stream wrongly declares signed values
        (SIGNED, 12, 0, -2048),  # only the stream declares signed values
        (RAMP, 12, 1, 0),  # the header wrongly declares signed values
    ],
)
def test_jpeg_2000_precision_and_sign_conflicts_are_resolved(
    read_intensities, pixels, bits, signed, min_value
):
    stream = imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True, bitspersample=bits
    )
    window = {"WindowCenter": min_value + 2 ** (bits - 1), "WindowWidth": 2**bits}
    tags = {"PixelRepresentation": signed, "VOILUTFunction": "LINEAR_EXACT", **window}
    actual = read_intensities(RAMP, syntax=uid.JPEG2000Lossless, damage=lambda _: stream, **tags)
    assert is_close(actual, RAMP / 4096)


def test_lossy_12_bit_jpeg_is_decoded(tmp_path):
    pixels = scale_to_bit_depth(make_breast_pixels(), 12)
    stream = imagecodecs.jpeg8_encode(pixels, 90, bitspersample=12)
    path = write_dicom(tmp_path / "a", pixels, uid.JPEGLosslessSV1, lambda _: stream, BitsStored=12)
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    assert np.abs(mammotex.read_mammogram(dataset).pixels - make_breast_pixels()).mean() < 0.2


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless])
@pytest.mark.parametrize(
    "tags",
    [
        {"WindowCenter": 1500, "WindowWidth": 2000},
        {"WindowCenter": 1500, "WindowWidth": 900, "VOILUTFunction": "SIGMOID"},
        {"WindowCenter": 1500, "WindowWidth": 2000, "VOILUTFunction": "LINEAR_EXACT"},
        {"WindowCenter": 0, "WindowWidth": 3000, "RescaleSlope": 1.5, "RescaleIntercept": -2500},
        {
            "VOILUTSequence": make_lut_sequence(
                500, np.rint(np.linspace(0, 1, 3000) ** 2 * 4095).astype(int)
            )
        },
    ],
)
def test_intensities_match_pydicom(tmp_path, syntax, tags):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", RAMP, syntax, BitsStored=12, **tags))
    pydicom_values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    black, white = apply_modality_lut(np.array([0, 4095]), dataset)
    assert is_close(
        mammotex.read_mammogram(tmp_path / "a").pixels, (pydicom_values - black) / (white - black)
    )


def test_bit_depth_is_inferred_without_window(read_intensities, tmp_path):
    assert is_close(read_intensities(BitsStored=14), RAMP / 4095)
    assert is_close(mammotex.read_mammogram(tmp_path / "a", bit_depth=14).pixels, RAMP / 16383)
    assert is_close(read_intensities(SIGNED), RAMP / 4095)


def test_empty_tags_are_treated_as_absent(read_intensities):
    keywords = "WindowCenter WindowWidth RescaleSlope RescaleIntercept PixelSpacing NumberOfFrames"
    assert is_close(
        read_intensities(VOILUTSequence=[], **dict.fromkeys(keywords.split())), RAMP / 4095
    )


def test_padding_maps_to_zero_and_does_not_affect_bit_depth(read_intensities):
    padded = np.pad(RAMP, 2, constant_values=16383)
    actual = read_intensities(padded, BitsStored=14, PixelPaddingValue=("US", 16383))
    assert is_close(actual, np.pad(RAMP / 4095, 2))


def test_overlay_in_unused_bits_is_ignored(read_intensities):
    assert is_close(read_intensities(RAMP | 0x8000), RAMP / 4095)


@pytest.mark.parametrize(
    ("pixel_spacing", "imager_spacing", "factor", "expected"),
    [
        (..., 0.1, ..., 0.1),
        (..., 0.1, 1.25, 0.08),
        (0.1, 0.1, 1.25, 0.08),
        (0.09, 0.1, 1.25, 0.09),
        (0.09, ..., ..., 0.09),
        (141.3, 0.1, ..., 0.1),
        (0, 0.1, 0, 0.1),
        (141.3, ..., ..., None),
    ],
)
def test_pixel_size_is_derived_from_spacing_and_magnification(
    tmp_path, pixel_spacing, imager_spacing, factor, expected
):
    pixel_spacing, imager_spacing = (
        mm if mm is ... else [mm, mm] for mm in (pixel_spacing, imager_spacing)
    )
    tags = {"PixelSpacing": pixel_spacing, "ImagerPixelSpacing": imager_spacing}
    path = write_dicom(
        tmp_path / "a", RAMP, EstimatedRadiographicMagnificationFactor=factor, **tags
    )
    assert mammotex.read_mammogram(path).pixel_mm == pytest.approx(expected)
    assert mammotex.read_mammogram(path, pixel_mm=0.5).pixel_mm == pytest.approx(expected or 0.5)


def test_three_encodings_of_test_pattern_have_equal_intensities(data):
    paths = (data / "dicom").glob("pattern_voiseq*")
    expected, *others = (mammotex.read_mammogram(path).pixels for path in paths)
    assert len(others) == 2
    assert all(np.abs(expected - other).max() < 1.5 for other in others)
