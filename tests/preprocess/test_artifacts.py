"""The artifact removers remove frames, lines and text, and leave all other pixels unchanged."""

import cv2
import numpy as np
import pytest

import mammotex
from factories import make_breast_pixels
from mammotex.preprocess.artifacts import BlackenPadding, RemoveLines, RemoveText

ORIGINAL = mammotex.phantom(0.4, seed=3, pixel_mm=0.3).pixels.astype(np.uint8)
HEIGHT, WIDTH = ORIGINAL.shape
FONT = cv2.FONT_HERSHEY_SIMPLEX


def apply_artifact_removers(mammogram):
    for preprocessor in (BlackenPadding(), RemoveLines(), RemoveText()):
        mammogram = preprocessor.process_image(mammogram)
    return mammogram


def remove_artifacts(pixels):
    return apply_artifact_removers(mammotex.Mammogram(pixels.astype(np.float32))).pixels


def is_returned_unchanged(pixels):
    mammogram = mammotex.Mammogram(pixels.astype(np.float32))
    return apply_artifact_removers(mammogram) is mammogram


def compress_jpeg(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], 0)


def draw_text(origin, intensity=255, font_scale=0.6, text="Doe^Jane 1957"):
    return cv2.putText(ORIGINAL.copy(), text, origin, FONT, font_scale, intensity, 1, cv2.LINE_AA)


def test_nearly_black_padding_does_not_change_percent_density():
    padded = np.pad(make_breast_pixels(), ((0, 0), (120, 90)))
    noisy = padded.copy()
    for padding in (noisy[:, :120], noisy[:, -90:]):
        padding[:] = np.random.default_rng(0).integers(0, 2, padding.shape)
    assert mammotex.analyse(noisy).percent_density == mammotex.analyse(padded).percent_density > 0


@pytest.mark.parametrize("intensity", [255, 220])
@pytest.mark.parametrize(("width", "margin"), [(1, 0), (8, 0), (60, 0), (3, 40)])
def test_frame_is_set_to_black(intensity, width, margin):
    framed = np.pad(np.pad(ORIGINAL, width, constant_values=intensity), margin)
    assert np.array_equal(remove_artifacts(framed), np.pad(ORIGINAL, width + margin))


def test_frame_removal_preserves_bright_uniform_chest_wall():
    pixels = ORIGINAL.copy()
    pixels[:400, :20] = 248
    framed = np.pad(pixels, 4, constant_values=255)
    assert np.array_equal(remove_artifacts(framed), np.pad(pixels, 4))


def test_frame_over_tissue_is_removed_after_jpeg_compression():
    framed = compress_jpeg(cv2.rectangle(ORIGINAL.copy(), (0, 0), (WIDTH - 1, HEIGHT - 1), 255, 5))
    actual = remove_artifacts(framed)
    assert not actual[:, :3].any() and not actual[:3].any() and not actual[-3:].any()
    assert np.array_equal(actual[8:-8, 8:-8], framed[8:-8, 8:-8])


@pytest.mark.parametrize("column_step", [1, -1])
def test_line_at_chest_wall_is_removed(column_step):
    with_edge_line, with_inset_line = ORIGINAL.copy(), ORIGINAL.copy()
    with_edge_line[:, :4] = with_inset_line[:, 10:13] = 255
    blackened, interpolated = (
        remove_artifacts(pixels[:, ::column_step])[:, ::column_step]
        for pixels in (with_edge_line, with_inset_line)
    )
    assert np.array_equal(blackened, np.pad(ORIGINAL[:, 4:], ((0, 0), (4, 0))))
    assert np.abs(interpolated - ORIGINAL)[:, 10:13].mean() < 2


@pytest.mark.parametrize("intensity", [255, 0])
@pytest.mark.parametrize("font_scale", [0.4, 1.0])
@pytest.mark.parametrize("transform", [np.asarray, compress_jpeg, np.transpose])
def test_text_over_tissue_is_inpainted(intensity, font_scale, transform):
    annotated = transform(draw_text((30, 400), intensity, font_scale)).astype(float)
    expected = transform(ORIGINAL).astype(float)
    error_before = np.abs(annotated - expected)
    error_after = np.abs(remove_artifacts(annotated) - expected)
    stroke_mask = error_before > 30
    assert error_after[stroke_mask].mean() < 8 < 60 < error_before[stroke_mask].mean()
    assert np.count_nonzero(error_after) < 12 * stroke_mask.sum()


def test_text_across_skin_line_is_inpainted_in_large_image():
    expected = cv2.resize(ORIGINAL, None, fx=4, fy=4)
    annotated = cv2.putText(expected.copy(), "MUELLER 0412 1957", (900, 1500), FONT, 2.5, 255, 5)
    assert np.abs(remove_artifacts(annotated) - expected)[annotated == 255].mean() < 8


def draw_non_artifacts():
    """Return a phantom with a view label, calcifications, clips, a mole marker and a film edge."""
    random = np.random.default_rng(0)
    pixels = draw_text((330, 40), text="L MLO 2.5")
    for x, y in random.normal((120, 380), 15, (40, 2)).astype(int).tolist():
        cv2.circle(pixels, (x, y), int(random.integers(1, 4)), 255, cv2.FILLED)
    for index in range(4):
        x = 60 + 14 * index
        cv2.line(pixels, (x, 280 + 5 * index), (x + 8, 290 + 3 * index), 255, 2)
    cv2.circle(pixels, (200, 450), 12, 255, 2)
    film_edge = np.array([(WIDTH - 9, 0), (WIDTH, 0), (WIDTH, HEIGHT), (440, HEIGHT)])
    return cv2.fillPoly(pixels, [film_edge], 235)


@pytest.mark.parametrize(
    "pixels",
    [ORIGINAL, draw_non_artifacts(), ORIGINAL * 0, ~ORIGINAL, ORIGINAL[:3, :3]],
    ids=["phantom", "non-artifacts", "black", "inverted", "tiny"],
)
def test_image_without_artifacts_is_returned_unchanged(pixels):
    assert is_returned_unchanged(pixels)


def test_at_most_one_real_image_is_modified(data):
    paths = [
        *sorted(data.glob("rsna/images/*.jpg"))[::40],
        *sorted(data.glob("inbreast/*/*.png"))[::20],
    ]
    modified = [path for path in paths if not is_returned_unchanged(cv2.imread(str(path), 0))]
    assert len(modified) <= 1 < len(paths)
