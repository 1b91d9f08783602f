"""Logging to standard error, for `--verbose`."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("mammotex")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class _VerboseHandler(logging.StreamHandler):
    """Writes records without the control characters that users' file names may contain."""

    def format(self, record: logging.LogRecord) -> str:
        return remove_control_characters(f"{record.levelname} {super().format(record)}")


def remove_control_characters(text: str) -> str:
    """Replace control characters other than newline, and lone surrogates, with "?"."""
    return _CONTROL_CHARACTERS.sub("?", text)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Within the block, write mammotex's records of every level to standard error."""
    if any(isinstance(handler, _VerboseHandler) for handler in logger.handlers):
        yield
        return
    handler, previous_level = _VerboseHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    except Exception:
        logger.debug("The command failed", exc_info=True)
        raise
    finally:
        logger.setLevel(previous_level)
        logger.removeHandler(handler)
