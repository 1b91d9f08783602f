"""Migrating the `model.json` of an older format to the current one."""

from collections.abc import Callable
from typing import Any

from mammotex.errors import ModelError
from mammotex.recipes.defaults import add_defaults, iterate_plugins
from mammotex.recipes.preprocess import migrate_tidy

FORMAT = 3
# A key of `about`: the model has no fingerprints of its training images.
NO_FINGERPRINTS_KEY = "unrecorded_pictures"
type Description = dict[str, Any]

# The defaults of 0.1.0's plugins, which format 1 does not store.
_FORMAT_1_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    **{("topology", name): {"angle": 0} for name in ("circle", "ellipse", "parabola", "hyperbola")},
    ("encoding", "ltp"): {"threshold": 5, "units": "grey"},
    ("encoding", "lqp"): {"thresholds": [5, 12], "units": "grey"},
    ("encoding", "lsp"): {"thresholds": [3, 8, 15], "units": "grey"},
    ("descriptor", "histogram"): {"root": False},
    ("descriptor", "k-spectrum"): {"r_max": 10},
    ("region", "inner"): {"margin_mm": 8},
    ("selector", "dps"): {"percent": 99.0},
    ("selector", "rfe"): {"step": 0.1, "C": 1.0},
    ("selector", "fir"): {"n_trees": 200},
    ("classifier", "ordinal"): {"alpha": 30.0},
    ("classifier", "svm"): {
        "kernel": "rbf",
        "C": 1.0,
        "gamma": "scale",
        "degree": 3,
        "coef0": 0.0,
        "multiclass": "ovr",
    },
}
# What `compute_mask_fractions` returns with the segmenter and the dense-tissue estimator of 0.1.0.
_FORMAT_1_PROBE_MASKS = [
    [0.3593, 0.0, 0.8817, 0.2868, 1.0, 0.4199, 0.6246, 0.0496],
    [0.3121, 0.0, 0.1172, 0.0, 0.0, 0.0, 0.0, 0.0],
    [0.0, 0.0, 0.0648, 0.0112, 0.2586, 0.081, 0.0, 0.0],
]


def _migrate_format_1(description: Description) -> Description:
    recipe = description["recipe"] | {"tidy": False, "dense_tissue": {"name": "fat-contrast"}}
    recipe["tuning"]["range_margin"] = 1.3
    for kind, plugin in iterate_plugins(recipe):
        add_defaults(recipe, kind, plugin, _FORMAT_1_DEFAULTS.get((kind, plugin["name"]), {}))
    masks = _FORMAT_1_PROBE_MASKS if recipe["segmenter"]["name"] == "anatomical" else []
    about = description["about"] | {NO_FINGERPRINTS_KEY: True}
    return description | {"format": 2, "recipe": recipe, "probe_masks": masks, "about": about}


def _migrate_format_2(description: Description) -> Description:
    return description | {"format": 3, "recipe": migrate_tidy(description["recipe"])}


_MIGRATIONS: dict[int, Callable[[Description], Description]] = {
    1: _migrate_format_1,
    2: _migrate_format_2,
}


def migrate_description(description: Description) -> Description:
    """Return the content of `model.json` in the current format. Only a newer one is rejected."""
    if description["format"] > FORMAT:
        raise ModelError(
            f"Its format version is {description['format']}, and this release reads up to "
            f"{FORMAT}. Upgrade mammotex."
        )
    while description["format"] != FORMAT:
        description = _MIGRATIONS[description["format"]](description)
    return description
