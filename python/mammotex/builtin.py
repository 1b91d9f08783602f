"""The built-in plugins. Each hook imports only its own kind of plugin, so a worker that extracts
features never imports scikit-learn."""

from mammotex.plugins.hooks import hookimpl


@hookimpl
def mammotex_topologies() -> dict[str, type]:
    from mammotex.texture.topologies import Circle, Ellipse, Hyperbola, Parabola

    return {"circle": Circle, "ellipse": Ellipse, "parabola": Parabola, "hyperbola": Hyperbola}


@hookimpl
def mammotex_encodings() -> dict[str, type]:
    from mammotex.texture.encodings import LBP, LQP, LSP, LTP

    return {"lbp": LBP, "ltp": LTP, "lqp": LQP, "lsp": LSP}


@hookimpl
def mammotex_mappings() -> dict[str, type]:
    from mammotex.texture.mappings import RI, RIU2, RIU4, U2, Raw

    return {"none": Raw, "ri": RI, "u2": U2, "riu2": RIU2, "riu4": RIU4}


@hookimpl
def mammotex_descriptors() -> dict[str, type]:
    from mammotex.segmentation.descriptors import Bands, Density
    from mammotex.texture.descriptors import Histogram, KSpectrum
    from mammotex.texture.radiomics import GLCM, GLRLM, FirstOrder

    return {
        "histogram": Histogram,
        "k-spectrum": KSpectrum,
        "first-order": FirstOrder,
        "glcm": GLCM,
        "glrlm": GLRLM,
        "density": Density,
        "bands": Bands,
    }


@hookimpl
def mammotex_preprocessors() -> dict[str, type]:
    from mammotex.preprocess.artifacts import BlackenPadding, RemoveLines, RemoveText
    from mammotex.preprocess.crop import CropBorders
    from mammotex.preprocess.orientation import FlipChestWallLeft, RotateByContent, RotateByHeader
    from mammotex.preprocess.triage import RejectBlank, RejectNonBreast

    return {
        "rotate-by-header": RotateByHeader,
        "blacken-padding": BlackenPadding,
        "remove-lines": RemoveLines,
        "remove-text": RemoveText,
        "crop-borders": CropBorders,
        "flip-chest-wall-left": FlipChestWallLeft,
        "reject-blank": RejectBlank,
        "rotate-by-content": RotateByContent,
        "reject-non-breast": RejectNonBreast,
    }


@hookimpl
def mammotex_segmenters() -> dict[str, type]:
    from mammotex.segmentation.classic.anatomical import Anatomical
    from mammotex.segmentation.outline_net import OutlineNet
    from mammotex.segmentation.segmenter import FullImage

    return {"outline-net": OutlineNet, "anatomical": Anatomical, "full-image": FullImage}


@hookimpl
def mammotex_dense_tissue() -> dict[str, type]:
    from mammotex.segmentation.classic.fat_contrast import FatContrast
    from mammotex.segmentation.density_net import DensityNet

    return {"density-net": DensityNet, "fat-contrast": FatContrast}


@hookimpl
def mammotex_regions() -> dict[str, type]:
    from mammotex.segmentation.regions import Breast, Disc, Inner

    return {"breast": Breast, "fgd": Disc, "inner": Inner}


@hookimpl
def mammotex_selectors() -> dict[str, type]:
    from mammotex.learning.selectors import DPS, FIR, RFE

    return {"dps": DPS, "rfe": RFE, "fir": FIR}


@hookimpl
def mammotex_classifiers() -> dict[str, type]:
    from mammotex.learning.ordinal import Ordinal
    from mammotex.learning.svm import SVM

    return {"svm": SVM, "ordinal": Ordinal}
