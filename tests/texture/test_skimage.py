import numpy as np
import pytest
import skimage.feature
from PIL import Image

import mammotex

METHODS = ["default", "ror", "uniform", "nri_uniform", "var"]


def assert_matches_skimage(image, points, radius, method):
    expected = skimage.feature.local_binary_pattern(image, points, radius, method)
    for backend in mammotex.backends():
        with mammotex.kernels(backend=backend):
            actual = mammotex.local_binary_pattern(image, points, radius, method)
        assert actual.dtype == expected.dtype
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern` to floating")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("points", "radius"), [(1, 1), (4, 1), (8, 1), (13, 2.5), (24, 3), (30, 9)]
)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_codes_match_skimage_including_ties(method, points, radius, dtype):
    noise = np.random.default_rng(0).integers(0, 3, (70, 131))
    assert_matches_skimage(
        (noise + np.arange(131) // 9 + 100).astype(dtype), points, radius, method
    )


def test_uniform_method_supports_64_points():
    assert_matches_skimage(np.add.outer(np.arange(50), np.arange(60) % 30), 64, 8, "uniform")


@pytest.mark.parametrize("method", METHODS)
def test_codes_match_skimage_on_real_tissue(data, method):
    image = np.asarray(Image.open(data / "mias/mdb005.png"))
    assert_matches_skimage(image[300:700, 350:800], 16, 2, method)


def test_only_float_images_emit_skimage_warning(recwarn):
    mammotex.local_binary_pattern(np.eye(5, dtype=np.int64), 8, 1)
    assert not recwarn
    with pytest.warns(
        UserWarning, match="Applying `local_binary_pattern` to floating-point"
    ) as caught:
        mammotex.local_binary_pattern(np.eye(5), 8, 1)
    assert caught[0].filename == __file__
