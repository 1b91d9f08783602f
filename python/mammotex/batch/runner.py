"""Running pipelines over many files, on local cores or on a cluster."""

import sys
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing import current_process
from pathlib import Path
from typing import Any

import cloudpickle

from mammotex import runtime
from mammotex.batch.cache import hash_pipeline
from mammotex.batch.duplicates import SAME_PIXELS_FLAG, DuplicateDetector
from mammotex.batch.executors import ImageExecutor, InlineExecutor, LocalExecutor
from mammotex.batch.progress import track_progress
from mammotex.batch.results import ImageResult
from mammotex.batch.timeouts import Interruption, TimeoutTracker, call_or_raise_timeout
from mammotex.batch.worker import create_job, log_result
from mammotex.data.inputs import InputSet
from mammotex.data.records import ImageRecord
from mammotex.options import Options, get_core_count
from mammotex.pipeline import ENLARGED_FLAG, Pipeline
from mammotex.plugins.pickling import serialize_plugins
from mammotex.storage.hashing import hash_values
from mammotex.storage.paths import get_cache_directory


def process_inputs(
    inputs: InputSet,
    pipelines: Sequence[Pipeline],
    consume: Callable[[int, ImageResult], ImageResult] | None = None,
    on_start: Callable[[], object] | None = None,
    **job_fields: bool,
) -> list[ImageResult]:
    """Return a result for each record, with duplicates skipped, and add the batch's notes.

    `consume` gets each index and result as it arrives, and returns what to keep of it. That is how
    features and previews are released early. `on_start` is called once the workers have their first
    images, so its time overlaps theirs.
    """
    detector, results = DuplicateDetector(), []
    enlarged_count, bit_depths = 0, Counter[int]()
    for index, result in enumerate(
        process_records(inputs.records, pipelines, inputs.options, on_start, **job_fields)
    ):
        result = detector.skip_if_duplicate(index, result)
        if result.status.is_ok:
            enlarged_count += any(ENLARGED_FLAG in output.flags for output in result.outputs)
            bit_depths.update(filter(None, [result.output.bit_depth]))
        results.append(consume(index, result) if consume else result)
    for index in detector.same_pixel_indices:
        flags = (*results[index].outputs[0].flags, SAME_PIXELS_FLAG)
        results[index] = results[index].with_first_output(flags=flags)
    if len(bit_depths) > 1:
        counts = ", ".join(f"{count} at {bits} bits" for bits, count in sorted(bit_depths.items()))
        inputs.notes.append(
            f"Images without a window were scaled by different bit depths: {counts}. If they come "
            "from one scanner, pass --bit-depth."
        )
    if enlarged_count:
        inputs.notes.append(
            f"The recipe enlarged {enlarged_count} of {len(results)} images to a higher resolution "
            "than they have, so they lack its finest texture. Use full-size images, or a coarser "
            "recipe."
        )
    return results


def reprocess_images(
    inputs: InputSet, results: Sequence[ImageResult], pipeline: Pipeline, **job_fields: bool
) -> list[ImageResult]:
    """Process some images again, from their original records, so that the cache has them."""
    originals = {(record.path, record.mask): record for record in reversed(inputs.records)}
    records = [originals[result.record.path, result.record.mask] for result in results]
    return list(process_records(records, [pipeline], inputs.options, None, **job_fields))


def process_records(
    records: Sequence[ImageRecord],
    pipelines: Sequence[Pipeline],
    options: Options,
    on_start: Callable[[], object] | None = None,
    **job_fields: bool,
) -> Iterator[ImageResult]:
    """Yield a result for each record, in order. Each worker has only a few pending at a time."""
    if not records:
        return
    executor = _start_executor(records, pipelines, options, **job_fields)
    tracker, is_complete = TimeoutTracker(options["timeout"]), False
    try:
        with track_progress("Images", len(records), options["progress"]) as advance:
            for record, result in _collect_in_order(executor, records, on_start):
                advance()
                if isinstance(result, Interruption):
                    failed = ImageResult(record, log=(result.stack,) if result.stack else ())
                    result = failed.with_status(tracker.record_interruption(result))
                yield log_result(result, record.path)
        is_complete = True
    finally:
        executor.close(abort=not is_complete)


def probe_pipelines(pipelines: Sequence[Pipeline], options: Options) -> None:
    """Compute each pipeline's `columns` within the timeout, since a plugin may hang there too."""
    for pipeline in pipelines:
        call_or_raise_timeout(options["timeout"], partial(getattr, pipeline, "columns"))


def _start_executor(
    records: Sequence[ImageRecord],
    pipelines: Sequence[Pipeline],
    options: Options,
    **job_fields: bool,
) -> ImageExecutor:
    probe_pipelines(pipelines, options)
    plugins = [entry for p in pipelines for entry in p.entries if not entry.is_built_in]
    for entry in plugins:
        # Workers cannot import a plugin that was only registered here, so it is sent by value.
        module = sys.modules.get(entry.cls.__module__)
        if module and not entry.package and not module.__name__.startswith("mammotex."):
            cloudpickle.register_pickle_by_value(module)

    scheduler, timeout, core_count = (
        options["scheduler"],
        options["timeout"],
        get_core_count(options),
    )
    worker_count, process = min(core_count, len(records)), current_process()
    is_nested = process.daemon or (process.name != "MainProcess" and not options["jobs"])
    versions = [hash_pipeline(pipeline) for pipeline in pipelines]
    job = create_job(
        pipelines,
        options,
        cache_versions=versions if options["cache"] else (),
        cache_directory=None if scheduler else get_cache_directory(),
        working_directory=Path.cwd(),
        **job_fields,
    )
    if not (scheduler or is_nested):
        backend = runtime.get_kernel_settings()[1]
        job = replace(job, thread_count=core_count // worker_count, backend=backend)
    payload = zlib.compress(serialize_plugins(job), 1)
    if scheduler:
        from mammotex.batch.cluster import DaskExecutor

        return DaskExecutor(scheduler, payload, job, records, timeout)
    if is_nested:
        return InlineExecutor(payload)
    # A plugin's parameters may be paths that are relative to the working directory.
    version = hash_values(versions, job.working_directory) if plugins else ""
    return LocalExecutor(payload, worker_count, version, timeout)


def _collect_in_order(
    executor: ImageExecutor, records: Sequence[ImageRecord], on_start: Callable[[], object] | None
) -> Iterator[tuple[ImageRecord, ImageResult | Interruption]]:
    queued, pending_tasks = deque(records), deque[tuple[ImageRecord, Any]]()
    while queued or pending_tasks:
        while queued and len(pending_tasks) < executor.max_pending:
            pending_tasks.append((queued[0], executor.submit(queued.popleft())))
        if on_start:
            on_start()
            on_start = None
        record, task = pending_tasks.popleft()
        result = executor.get_result(task)
        if isinstance(result, ImageResult):
            yield record, result
            continue
        # A worker crash fails every pending task. Retry each image separately to identify the
        # cause, except one that is known to have timed out.
        attempts = [(record, result), *((r, executor.get_result(t)) for r, t in pending_tasks)]
        pending_tasks.clear()
        for record, attempt in attempts:
            if isinstance(attempt, Interruption) and not attempt.is_timeout:
                attempt = executor.get_result(executor.submit(record))
            yield record, attempt
