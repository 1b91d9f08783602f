"""The `predict` command."""

from typing import Unpack

from mammotex.api.batch_command import TABLE_FILES, BatchTables, Prediction, preload_report
from mammotex.batch.provenance import RunDirectory
from mammotex.batch.runner import process_inputs
from mammotex.data.inputs import Inputs, collect_inputs
from mammotex.model.model import Model, resolve_model
from mammotex.options import BatchOptions, expand_options
from mammotex.recipes.schema import PluginLike
from mammotex.report.gallery import MAX_THUMBNAILS, Gallery
from mammotex.storage.paths import PathLike


@expand_options
def predict(
    inputs: Inputs,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    *,
    dense_tissue: PluginLike | None = None,
    report_all: bool = False,
    caveat: str = "",
    report: str = "report.html",
    **options: Unpack[BatchOptions],
) -> Prediction:
    """Classify and measure each image, exam and patient, as `mammotex predict` does.

    Parameters
    ----------
    inputs
        Image files, directories, tables or a DataFrame.
    model
        A model or its file; by default, the built-in one.
    out
        The directory for the tables and the report. Without it, nothing is written.
    dense_tissue
        The estimator for the measurements, instead of the default recipe's: a plugin's name, or a
        dict of `name` and parameters. It does not change the classes.
    report_all
        Whether the report shows every image, and not only the 5,000 that most need review.
    caveat
        A sentence to put first in the notes and the report.
    report
        The report's file name.

    Returns
    -------
    Prediction
        The tables `images`, `exams` and `women`, and the `notes`.

    Examples
    --------
    >>> import mammotex
    >>> result = mammotex.predict("demo/phantoms/new.csv", "demo/synthetic.mtx")
    >>> len(result.images), len(result.women), result.women[0]["predicted"]
    (12, 6, 'A')
    """
    input_set = collect_inputs(inputs, options)
    directory = RunDirectory(out, "predict", [*TABLE_FILES, report], input_set) if out else None
    loaded = resolve_model(model, dense_tissue)
    if caveat:
        input_set.notes.insert(0, caveat)

    gallery = Gallery(None if report_all else MAX_THUMBNAILS)
    results = process_inputs(
        input_set,
        loaded.pipelines,
        lambda index, result: gallery.take_previews(index, loaded.classify(result)),
        on_start=preload_report if directory else None,
        with_thumbnails=bool(directory),
    )
    tables = BatchTables(results, loaded)
    prediction = tables.build_result(Prediction, input_set.notes)
    if directory:
        arguments = {"model": model, "dense_tissue": dense_tissue, "report_all": report_all}
        arguments |= {"caveat": caveat, "report": report}
        with directory:
            tables.write(directory, prediction, gallery, report, is_built_in=model is None)
            directory.write_record(arguments, results, [loaded.recipe], loaded.entries)
    return prediction
