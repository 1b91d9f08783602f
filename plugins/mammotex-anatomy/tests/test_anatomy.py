import numpy as np
from mammotex_anatomy import PairCorrelation, Retroareolar, Threshold

from mammotex import LBP, Circle, Operator, Region
from mammotex.testing import check_descriptor, check_region, check_segmenter


def test_anatomy_plugins_satisfy_contracts():
    check_descriptor(PairCorrelation())
    check_region(Retroareolar())
    check_segmenter(Threshold())


def test_pair_correlation_of_noise_is_one_beyond_ring_radius():
    image = np.random.default_rng(0).random((200, 200), np.float32)
    region = Region(image, np.ones(image.shape, bool), 1, {"o": Operator(Circle(1, 8), LBP())})
    features = PairCorrelation((4, 10)).describe(region)
    assert abs(np.expm1(features["o:plane0:bin9:r10"]) - 1) < 0.05
