"""A selector, and the classifiers of the papers' comparison tables.

scikit-learn is imported inside the hooks, so commands that need no learner start quickly.
"""

import mammotex


@mammotex.hookimpl
def mammotex_selectors() -> dict[str, type]:
    from mammotex_learners.mrmr import MRMR

    return {"mrmr": MRMR}


@mammotex.hookimpl
def mammotex_classifiers() -> dict[str, type]:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier

    return {
        "knn": KNeighborsClassifier,
        "random-forest": RandomForestClassifier,
        "mlp": MLPClassifier,
    }
