"""What all HTML reports share. Jinja escapes all text."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from mammotex.batch.tables import Result
from mammotex.errors import format_list
from mammotex.status import Reason
from mammotex.storage.packages import get_package_version

MAX_REASONS, MAX_LISTED_ROWS = 40, 8
# The messages of these reasons name a row or a file. A report groups its rows by reason, and a
# file's name may identify a patient, so it shows these texts instead.
_GENERIC_MESSAGES: dict[str, str] = {
    Reason.DUPLICATE: "The image is a duplicate of an earlier row.",
    Reason.MISSING_FILE: "The table names a missing file. Correct the path, or pass --images.",
    Reason.INVALID_PATH: "The table's path is blank, or matches several files.",
    Reason.INVALID_MASK: "The supplied mask cannot be used. The table's reason column says why.",
}


class _TemplateCache(FileSystemBytecodeCache):
    """Bytecode in a private temporary directory. Compiling is slower than processing an image."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def stream_page(template: str, result: Result, **values: Any) -> Iterator[str]:
    """Render a template of `templates/` that extends `page.html`, in chunks."""
    environment = Environment(
        loader=PackageLoader("mammotex.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with suppress(OSError, RuntimeError):  # no private temporary directory is available
        environment.bytecode_cache = _TemplateCache(pattern="mammotex-%s.cache")
    environment.filters["percent"] = lambda v: "–" if v is None else f"{100 * v:.1f}%"
    environment.filters["fixed"] = lambda v, digits=3: "–" if v is None else f"{v:.{digits}f}"
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    version = get_package_version("mammotex")
    page = environment.get_template(f"{template}.html")
    return page.generate(result=result, reasons=_count_reasons(result), version=version, **values)


def render_page(template: str, result: Result, **values: Any) -> str:
    return "".join(stream_page(template, result, **values))


def _count_reasons(result: Result) -> list[tuple[str, str, int, str]]:
    """Return each status and reason, with the number of its rows and the first of them."""
    row_numbers = defaultdict(list)
    for row in result.images:
        if row["status"] != "ok":
            message = _GENERIC_MESSAGES.get(row["reason_code"]) or row["reason"]
            row_numbers[row["status"], message].append(str(row["row"]))
    most_common = sorted(row_numbers.items(), key=lambda pair: -len(pair[1]))[:MAX_REASONS]
    return [(*key, len(rows), format_list(rows, MAX_LISTED_ROWS)) for key, rows in most_common]
