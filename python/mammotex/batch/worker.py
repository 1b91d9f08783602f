"""Running a job's pipelines on one image. Local workers, Dask workers and `analyse` share this."""

import logging
import math
import pickle
import traceback
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2

from mammotex import runtime
from mammotex.batch import cache
from mammotex.batch.previews import NO_PREVIEWS, encode_previews
from mammotex.batch.results import ImageResult
from mammotex.data.records import ImageRecord
from mammotex.errors import PluginError, convert_error_to_status, convert_status_to_error
from mammotex.io.loading import ImageLike, open_image
from mammotex.io.masks import MaskFile
from mammotex.io.source import ImageSource
from mammotex.logs import logger
from mammotex.options import Options
from mammotex.pipeline import Pipeline, hash_feature_names
from mammotex.plugins.steps import StepRunner
from mammotex.results import PipelineResult
from mammotex.storage.hashing import hash_bytes, hash_values
from mammotex.storage.paths import get_cache_directory

_PIXEL_SIZE_TOLERANCE = 1e-3  # a table that repeats a header's pixel size may have rounded it


@dataclass(frozen=True)
class Job:
    """What every image of a batch is processed with.

    Attributes
    ----------
    signatures
        For each pipeline, the hash of the feature names that it gave for the probe image.
    cache_versions
        For each pipeline, a hash of its recipe and code. Empty if the cache is not used.
    cache_directory
        The cache's location, or None for each worker's own.
    working_directory
        The directory that relative paths start from.
    with_thumbnails, with_masks, with_intermediates, with_log
        What each result includes.
    """

    pipelines: Sequence[Pipeline]
    signatures: Sequence[str]
    pixel_mm: float | None = None
    bit_depth: int | None = None
    view: str | None = None
    cache_versions: Sequence[str] = ()
    cache_directory: Path | None = None
    working_directory: Path = field(default_factory=Path)
    with_thumbnails: bool = False
    with_masks: bool = False
    with_intermediates: bool = False
    with_log: bool = False
    thread_count: int = 1
    backend: str | None = None


def create_job(pipelines: Sequence[Pipeline], options: Options, **fields: Any) -> Job:
    """Return a job without a cache, unless `fields` specify one."""
    return Job(
        pipelines,
        [pipeline.columns.signature for pipeline in pipelines],
        options["pixel_mm"],
        options["bit_depth"],
        options["view"],
        with_log=logger.isEnabledFor(logging.DEBUG),
        **fields,
    )


@lru_cache(maxsize=2)
def _deserialize_job(payload: bytes) -> Job:
    return pickle.loads(zlib.decompress(payload))


def run_task(payload: bytes, record: ImageRecord) -> ImageResult:
    """Process one file in a worker. `payload` is the compressed pickle of a `Job`."""
    job = _deserialize_job(payload)
    cv2.setNumThreads(job.thread_count)
    with runtime.kernels(job.thread_count, job.backend):
        return process_image(job, record)


def process_image(job: Job, record: ImageRecord, image: ImageLike | None = None) -> ImageResult:
    """Return the result for `image`, or else for the record's file.

    An exception sets the result's status, and is not re-raised.
    """
    log: list[str] | None = [] if job.with_log else None
    result = ImageResult(record)
    try:
        if record.error:
            raise convert_status_to_error(record.error)
        reader = open_image(job.working_directory / record.path if image is None else image)
        record = record.merge_header(reader.metadata, job.pixel_mm)
        instance_id = reader.metadata.get("instance_id", "")
        result = ImageResult(record, (), NO_PREVIEWS, instance_id, reader.scanner, reader.visit)
        if record.skip:
            raise convert_status_to_error(record.skip)
        reader.check_header()
        if status := record.check_view(job.view):
            raise convert_status_to_error(status)
        result = replace(result, file_digest=hash_bytes(reader.content))
        mask_file = MaskFile(job.working_directory / record.mask) if record.mask else None
        if mask_file:
            result = replace(result, mask_digest=hash_bytes(mask_file.content))
        overrides = _get_metadata_overrides(record, reader.metadata)
        source = ImageSource(reader, overrides, job.bit_depth, mask_file)
        result = _run_pipelines(job, source, result, log)
    except (Exception, SystemExit) as error:
        # An image that its table skips is skipped, whatever else is wrong with its file.
        result = result.with_status(record.skip or _convert_error_to_result(error, log).status)
    return replace(result, log=tuple(log)) if log else result


def log_result(result: ImageResult, name: object) -> ImageResult:
    """Log a result's steps and status under the image's `name`. Return it without its log."""
    for message in result.log:
        logger.debug("%s: %s", name, message)
    logger.info("%s: %s", name, " ".join(filter(None, result.status)))
    return replace(result, log=()) if result.log else result


def _get_metadata_overrides(record: ImageRecord, header: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `Mammogram` that a result depends on, beside the files' bytes."""
    aspect, header_mm = header.get("aspect", 1.0), header.get("pixel_mm")
    if header_mm and not math.isclose(
        header_mm, record.pixel_mm or header_mm, rel_tol=_PIXEL_SIZE_TOLERANCE
    ):
        aspect = 1.0  # the table overrides the header's spacing
    return {
        "pixel_mm": record.pixel_mm,
        "laterality": record.laterality,
        "view": record.view,
        "aspect": aspect,
    }


def _run_pipelines(
    job: Job, source: ImageSource, result: ImageResult, log: list[str] | None
) -> ImageResult:
    """Return `result` with each pipeline's output, from the cache where it has one."""
    memo: dict[Any, Any] = {}
    entries = []
    for index in range(len(job.pipelines)):
        if not job.cache_versions:
            entries.append(_run_pipeline(job, index, source, memo, log))
            continue
        directory = job.cache_directory or get_cache_directory()
        inputs = result.file_digest, result.mask_digest, source.overrides, job.bit_depth
        key = hash_values(inputs, job.cache_versions[index], job.with_masks)
        if (entry := cache.load_entry(directory, key)) is None:
            entry = _run_pipeline(job, index, source, memo, log)
            if entry.output.status.name != "failed":
                cache.store_entry(directory, key, entry)
        elif log is not None:
            log.append("loaded from the cache; pass --no-cache to run the steps")
        entries.append(entry)
    previews = entries[0].previews if job.with_thumbnails else NO_PREVIEWS
    return replace(result, outputs=tuple(entry.output for entry in entries), previews=previews)


def _run_pipeline(
    job: Job, index: int, source: ImageSource, memo: dict[Any, Any], log: list[str] | None
) -> cache.CacheEntry:
    run_step, previews = StepRunner(memo, log), NO_PREVIEWS
    try:
        output = job.pipelines[index].run(source, run_step)
        mammogram, masks, _, features = output.get_intermediates()
        if hash_feature_names(features) != job.signatures[index]:
            raise PluginError(
                "A descriptor named its features differently for this image. It must return the "
                "same names in the same order for every image."
            )
        if job.with_thumbnails or job.cache_versions:  # a later run may write a report
            previews = run_step(encode_previews, mammogram, masks, job.with_masks)
    except Exception as error:
        return cache.CacheEntry(_convert_error_to_result(error, log), previews)
    output = output if job.with_intermediates else replace(output, intermediates=None)
    return cache.CacheEntry(output, previews)


def _convert_error_to_result(error: BaseException, log: list[str] | None) -> PipelineResult:
    status = convert_error_to_status(error)
    if log is not None and status.name == "failed":
        log.append("".join(traceback.format_exception(error)).rstrip())
    return PipelineResult(status)
