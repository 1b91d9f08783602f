"""The hooks. Each returns `{name: class}`, and a recipe's parameters are passed to the class."""

import pluggy

hookspec = pluggy.HookspecMarker("mammotex")
hookimpl = pluggy.HookimplMarker("mammotex")

# The hook of each kind of plugin.
HOOKS = {
    "topology": "mammotex_topologies",
    "encoding": "mammotex_encodings",
    "mapping": "mammotex_mappings",
    "descriptor": "mammotex_descriptors",
    "preprocessor": "mammotex_preprocessors",
    "segmenter": "mammotex_segmenters",
    "dense_tissue": "mammotex_dense_tissue",
    "region": "mammotex_regions",
    "selector": "mammotex_selectors",
    "classifier": "mammotex_classifiers",
}


@hookspec
def mammotex_topologies() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Topology`."""


@hookspec
def mammotex_encodings() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Encoding`."""


@hookspec
def mammotex_mappings() -> dict[str, type] | None:
    """Return classes that implement `mammotex.CodeMapping`."""


@hookspec
def mammotex_descriptors() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Descriptor`."""


@hookspec
def mammotex_preprocessors() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Preprocessor`."""


@hookspec
def mammotex_segmenters() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Segmenter`."""


@hookspec
def mammotex_dense_tissue() -> dict[str, type] | None:
    """Return classes that implement `mammotex.DenseTissue`."""


@hookspec
def mammotex_regions() -> dict[str, type] | None:
    """Return classes that implement `mammotex.RegionPicker`."""


@hookspec
def mammotex_selectors() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Selector`."""


@hookspec
def mammotex_classifiers() -> dict[str, type] | None:
    """Return classes that implement `mammotex.Classifier`."""
