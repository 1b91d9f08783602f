"""The `inspect` command."""

from pathlib import Path
from typing import Unpack

from matplotlib.figure import Figure

from mammotex.batch.worker import create_job, log_result, process_image
from mammotex.data.records import ImageRecord
from mammotex.errors import UsageError, convert_status_to_error
from mammotex.model.explain import compute_evidence
from mammotex.model.model import Model, resolve_model
from mammotex.options import ReadingOptions, expand_options, resolve_options
from mammotex.pipeline import Pipeline
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings
from mammotex.report.inspection import draw_inspection
from mammotex.storage.output_file import OutputFile
from mammotex.storage.paths import PathLike

_FORMATS = ("png", "pdf", "svg")


@expand_options
def inspect(
    image: PathLike,
    recipe: RecipeLike = None,
    out: PathLike | None = None,
    *,
    settings: Settings = (),
    model: Model | PathLike | None = None,
    mask: PathLike | None = None,
    **options: Unpack[ReadingOptions],
) -> Figure:
    """Draw each step of a recipe for one image, as `mammotex inspect` does.

    Parameters
    ----------
    image
        An image file.
    recipe, settings
        A recipe, and overrides.
    out
        A .png, .pdf or .svg file. Without it, nothing is written.
    model
        A model, its file, or "default" for the built-in one. Its recipe is drawn, with maps of
        where in the breast each class comes from.
    mask
        A mask file to use instead of the segmenter's.

    Returns
    -------
    Figure
        The masks and regions; each operator's ring, codes, histograms and, if the recipe uses
        them, K curves; and maps of the features on each lattice.

    Examples
    --------
    >>> import mammotex
    >>> figure = mammotex.inspect("demo/phantoms/images/00L.png", pixel_mm=0.4)
    >>> len(figure.subfigs)  # the masks, and four operators
    5
    """
    file_format = Path(out or "").suffix.lower()[1:]
    if out and file_format not in _FORMATS:
        raise UsageError(f"{out} must end in .png, .pdf or .svg. Rename --out.")
    resolved = resolve_options(options)
    loaded = None if model is None else _load_explainable_model(model, bool(recipe or settings))
    pipeline = loaded.pipeline if loaded else Pipeline.from_recipe(read_recipe(recipe, settings))
    output = OutputFile(out, "inspect") if out else None

    job = create_job([pipeline], resolved, with_intermediates=True)
    record = ImageRecord(Path(image), mask=Path(mask) if mask else None)
    result = log_result(process_image(job, record), image)
    if not result.status.is_ok:
        raise convert_status_to_error(result.status).with_prefix(image)
    intermediates = result.output.get_intermediates()
    evidence = compute_evidence(loaded, intermediates) if loaded else None
    figure = draw_inspection(pipeline, intermediates, evidence)
    if output:
        with output.open() as file:
            figure.savefig(file, format=file_format)
    return figure


def _load_explainable_model(model: Model | PathLike, has_recipe: bool) -> Model:
    if has_recipe:
        raise UsageError("A model has its own recipe. Pass --model without --recipe and --set.")
    loaded = resolve_model(None if model == "default" else model)
    if loaded.recipe.columns:
        raise UsageError(
            "The model also takes manifest columns, which a single image does not have. Pass its "
            "recipe with --recipe, instead of --model."
        )
    return loaded
