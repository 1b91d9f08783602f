"""The `segment` command."""

from contextlib import nullcontext
from typing import Unpack

from mammotex.api.batch_command import TABLE_FILES, BatchTables, Segmentation, preload_report
from mammotex.batch.provenance import RunDirectory
from mammotex.batch.results import ImageResult
from mammotex.batch.runner import process_inputs
from mammotex.data.inputs import Inputs, collect_inputs
from mammotex.options import BatchOptions, expand_options
from mammotex.pipeline import Pipeline
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings
from mammotex.report.gallery import MAX_THUMBNAILS, Gallery
from mammotex.storage.paths import PathLike, make_absolute

_ROW_PATTERN = "[0-9]" * 6
_FILES = (*TABLE_FILES, "report.html", f"masks/{_ROW_PATTERN}.png", f"overlays/{_ROW_PATTERN}.jpg")


@expand_options
def segment(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    recipe: RecipeLike = None,
    settings: Settings = (),
    report_all: bool = False,
    **options: Unpack[BatchOptions],
) -> Segmentation:
    """Compute masks and areas for each image, exam and patient, as `mammotex segment` does.

    Parameters
    ----------
    inputs
        Image files, directories, tables or a DataFrame.
    out
        The directory for the tables, masks, overlays and report. Without it, nothing is written.
    recipe, settings
        A recipe, and overrides. Only `preprocess`, `segmenter` and `dense_tissue` are used.
    report_all
        Whether the report shows every image, and not only the 5,000 that most need review.

    Returns
    -------
    Segmentation
        The tables `images`, `exams` and `women`, and the `notes`.

    Examples
    --------
    >>> import mammotex, os
    >>> result = mammotex.segment("demo/phantoms/new.csv", out="segmented")
    >>> result.counts["ok"], os.path.basename(result.images[0]["mask"])
    (12, '000001.png')
    """
    loaded = read_recipe(recipe, settings)
    pipeline = Pipeline.from_recipe(loaded, with_features=False)
    input_set = collect_inputs(inputs, options)
    directory = RunDirectory(out, "segment", _FILES, input_set) if out else None
    gallery = Gallery(None if report_all else MAX_THUMBNAILS)
    file_names: dict[int, dict[str, str]] = {}

    def save_previews(index: int, result: ImageResult) -> ImageResult:
        if directory and result.status.is_ok:
            names = {"mask": f"masks/{index + 1:06}.png", "overlay": f"overlays/{index + 1:06}.jpg"}
            directory.write(names["mask"], result.previews.mask)
            directory.write(names["overlay"], result.previews.overlay)
            file_names[index] = names
        return gallery.take_previews(index, result)

    with directory or nullcontext():
        results = process_inputs(
            input_set,
            [pipeline],
            save_previews,
            on_start=preload_report if out else None,
            with_thumbnails=bool(out),
            with_masks=bool(out),
        )
        tables = BatchTables(results)
        segmentation = tables.build_result(Segmentation, input_set.notes)
        for index, row in enumerate(segmentation.images):
            row |= {"overlay": ""} | file_names.get(index, {})
        if directory:
            tables.write(directory, segmentation, gallery, "report.html")
            arguments = {"recipe": loaded, "report_all": report_all}
            directory.write_record(arguments, results, [loaded], pipeline.entries)
            # Only the written table has relative paths, so that its directory can be moved.
            for index, names in file_names.items():
                for column, name in names.items():
                    segmentation.images[index][column] = make_absolute(directory.path / name)
    return segmentation
