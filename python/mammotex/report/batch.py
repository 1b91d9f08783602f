"""The report of `predict` and `segment`, in which users review the masks."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from itertools import pairwise
from typing import Any

import numpy as np

from mammotex.batch.results import ImageResult
from mammotex.batch.tables import Result, Row
from mammotex.data.tables import normalize_column_name
from mammotex.model.model import Model
from mammotex.report.flags import explain_flag
from mammotex.report.gallery import Thumbnail
from mammotex.report.pages import stream_page

DENSITY_BIN_EDGES = (0, 10, 25, 50, 75, 100)
# The report shows no manifest column but one that matches this.
SCANNER_COLUMN = re.compile(r"(scanner|machine|device|vendor|manufacturer)(id|model)?(name)?")


def render_batch_report(
    result: Result,
    images: Sequence[ImageResult],
    thumbnails: Sequence[Thumbnail],
    model: Model | None = None,
    is_built_in: bool = False,
) -> Iterator[str]:
    """Render the page in chunks. `result` has `images` and `exams`; `segment` has no `model`."""
    scanners = _get_scanner_names(images)
    indices = [thumbnail.image_index for thumbnail in thumbnails]
    cards = [_build_card(result.images[i], images[i], scanners[i]) for i in indices]
    rows = [*result.images, *result.tables["exams"]]
    flags = Counter(flag for row in rows for flag in row["flags"].split())
    explanations = {flag: explain_flag(flag) for flag in flags}
    excluded = [
        {"row": row_number, "key": image.record.key}
        for row_number, image in enumerate(images, 1)
        if image.record.is_excluded
    ]
    script = (files("mammotex.report") / "templates" / "review.js").read_text("utf-8")
    return stream_page(
        "batch",
        result,
        model=model,
        is_built_in=is_built_in,
        charts=_count_chart_values(result, model),
        flags=flags,
        explanations=explanations,
        measured=sum(row["percent_density"] is not None for row in result.images),
        thumbnails=thumbnails,
        review={"cards": cards, "excluded": excluded, "explanations": explanations},
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _get_scanner_names(images: Sequence[ImageResult]) -> list[str]:
    """Return each image's scanner from the manifest, or else from its header."""
    names = dict.fromkeys(name for image in images for name in image.record.extras)
    columns = [name for name in names if SCANNER_COLUMN.fullmatch(normalize_column_name(name))]
    return [
        next(filter(None, map(image.record.extras.get, columns)), image.scanner) for image in images
    ]


def _build_card(row: Row, image: ImageResult, scanner: str) -> dict[str, Any]:
    """Return the page's data for one image, which has no path, id or other manifest column."""
    return {
        "row": row["row"],
        "key": image.record.key,
        "view": f"{row['laterality']} {row['view']}".strip(),
        "outcome": row["predicted"] or row["status"],
        "p": row.get(f"p_{row['predicted']}") if row["predicted"] else None,
        "density": row["percent_density"],
        "flags": row["flags"].split(),
        "reason": row["reason"],
        "scanner": scanner,
        "mask": row["mask_source"],
    }


def _count_chart_values(result: Result, model: Model | None) -> dict[str, dict[str, int]]:
    charts = {}
    if model:
        for name in ("images", "exams"):
            counts = Counter(row["predicted"] for row in result.tables[name])
            charts[f"{name.capitalize()} by class"] = {c: counts[c] for c in model.classes}
    densities = [value for row in result.images if (value := row["percent_density"]) is not None]
    bin_names = (f"{low}–{high}%" for low, high in pairwise(DENSITY_BIN_EDGES))
    bin_counts = np.histogram(densities, DENSITY_BIN_EDGES)[0].tolist()
    charts["Images by percent density"] = dict(zip(bin_names, bin_counts, strict=True))
    return charts
