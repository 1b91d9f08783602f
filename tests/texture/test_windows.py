"""Descriptors on a lattice."""

import numpy as np
import pytest

import mammotex
from mammotex.errors import ImageError, PluginError
from mammotex.texture.descriptors import Histogram
from mammotex.texture.radiomics import GLCM, GLRLM, FirstOrder
from mammotex.texture.windows import Windows


def make_disc_region(margin=0, pixel_mm=0.5):
    image = np.pad(np.random.default_rng(0).uniform(0, 255, (60, 70)).astype("float32"), margin)
    mask = np.pad(np.hypot(*(np.indices((60, 70)) - 30)) < 20, margin)
    operator = mammotex.Operator(mammotex.Circle(2, 8), mammotex.LQP((0.3, 0.6), "quantile"))
    return mammotex.Region(image, mask, pixel_mm, {"ring": operator})


class SizeDescriptor:
    def describe(self, region):
        return {"pixels": region.mask.sum(), "side": len(region.image)}


@pytest.mark.parametrize(
    "descriptor", [Histogram(root=True), FirstOrder(), GLCM(8, "quantile", 2), GLRLM(8)]
)
def test_describe_windows_matches_describe_on_each_window(descriptor):
    class PerWindowDescriptor:
        describe = staticmethod(descriptor.describe)

    windows = Windows(make_disc_region(), 5, 3.5)
    (names, actual), (expected_names, expected) = (
        windows.describe(descriptor),
        windows.describe(PerWindowDescriptor()),
    )
    assert names == expected_names
    assert actual == pytest.approx(expected)


def test_subclass_does_not_use_inherited_describe_windows():
    class OverridingDescriptor(SizeDescriptor, Histogram):
        pass

    assert Windows(make_disc_region(), 5, 5).describe(OverridingDescriptor())[0] == [
        "pixels",
        "side",
    ]


def test_summary_includes_windows_at_least_half_inside_mask():
    mask = np.zeros((12, 30), bool)
    mask[3:7, 5:15] = mask[3, 15:19] = True  # two full windows, one of 10/16 and one of 2/16
    windows = Windows(mammotex.Region(mask.astype("float32"), mask, 0.5), 2, 2)
    assert windows.corners.tolist() == [[3, 5], [3, 9], [3, 13]]
    actual = dict(zip(*windows.summarise_features(SizeDescriptor()), strict=True))
    expected = {"mean": 14, "sd": 8**0.5, "p10": 11.2, "p50": 16, "p90": 16}
    assert {name: actual[f"pixels:{name}"] for name in expected} == pytest.approx(expected)
    assert actual["side:mean"] == 4


def test_summary_is_invariant_to_padding():
    unpadded, padded = (
        Windows(make_disc_region(margin), 5, 5).summarise_features(GLCM())[1] for margin in (0, 3)
    )
    assert np.array_equal(unpadded, padded)


@pytest.mark.parametrize(
    ("pixel_mm", "side_mm", "pattern"),
    [(np.nan, 5, "--pixel-mm"), (0.5, 0.6, r"0\.5 mm.*0\.6 mm"), (0.5, 100, "100 mm")],
)
def test_invalid_lattice_raises_image_error(pixel_mm, side_mm, pattern):
    with pytest.raises(ImageError, match=pattern) as caught:
        Windows(make_disc_region(pixel_mm=pixel_mm), side_mm, side_mm)
    assert caught.value.reason_code == ImageError.reason_code


def test_inconsistent_feature_names_raise_plugin_error():
    class UnstableNames:
        def describe(self, region):
            return {str(region.mask.sum()): 1}

    with pytest.raises(PluginError, match="UnstableNames"):
        Windows(make_disc_region(), 5, 5).describe(UnstableNames())
