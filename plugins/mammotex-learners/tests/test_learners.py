import numpy as np
import pytest
from mammotex_learners import mammotex_classifiers
from mammotex_learners.mrmr import MRMR

from mammotex.testing import check_classifier, check_selector


def test_mrmr_skips_duplicate_of_selected_feature():
    check_selector(MRMR(n_features=3))
    random = np.random.default_rng(0)
    y = np.arange(400) % 4
    first, second, noise = random.normal(size=(3, 400)) + np.array(
        [3 * (y // 2), 2 * (y % 2), 0 * y]
    )
    X = np.column_stack([first, first, second, noise])
    assert MRMR(2).fit(X, y).get_support(indices=True).tolist() == [0, 2]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["knn", "random-forest", "mlp"])
def test_classifiers_satisfy_contract(name):
    check_classifier(mammotex_classifiers()[name]())
