"""Calling a pipeline's steps: memoization, timing, logging, and tracking the running plugin."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mammotex.plugins.registry import PluginEntry

_plugin_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


@dataclass(frozen=True)
class PluginStep:
    """A plugin instance. Steps with equal kinds and labels are interchangeable.

    `label` is the plugin's name and parameters, as in `inner(margin_mm=5)`. `title` identifies it
    in messages.
    """

    kind: str
    label: str
    title: str = field(compare=False)
    plugin: Any = field(compare=False)


def format_plugin_title(entry: PluginEntry) -> str:
    return f"{entry.kind} '{entry.name}' of the plugin {Path(entry.plugin).name}"


@contextmanager
def track_running_plugin(listener: Callable[[str], object]) -> Iterator[None]:
    """Call `listener` at the start of each step with its plugin's title, or "" if it has none."""
    token = _plugin_listener.set(listener)
    try:
        yield
    finally:
        _plugin_listener.reset(token)


class StepRunner:
    """Calls the steps of one pipeline on one image.

    Runners that share a `memo` compute each common step once, so several recipes share their
    decoding, preprocessing, segmentation and equal feature blocks. If there is a `log`, a line is
    appended to it for each step.
    """

    def __init__(self, memo: dict[Any, Any] | None = None, log: list[str] | None = None) -> None:
        self._memo = {} if memo is None else memo
        self._log = log
        self._durations: dict[Hashable, float] = {}

    @property
    def seconds(self) -> float:
        """The time that this runner's steps would take without another runner's results."""
        return sum(self._durations.values())

    def __call__[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)`, where a `PluginStep` is passed as its plugin.

        The arguments are the memo's key. Images, masks and regions are compared by identity.
        """
        key = function, *arguments
        if key not in self._memo:
            self._memo[key] = self._call(function, arguments)
        result, self._durations[key] = self._memo[key]
        return result

    def _call(self, function: Callable[..., Any], arguments: tuple) -> tuple[Any, float]:
        step = next((value for value in arguments if isinstance(value, PluginStep)), None)
        values = (value.plugin if isinstance(value, PluginStep) else value for value in arguments)
        if listener := _plugin_listener.get():
            listener(step.title if step else "")
        start, ending = time.perf_counter(), "raised an exception after"
        try:
            result, ending = function(*values), "took"
        finally:
            seconds = time.perf_counter() - start
            if self._log is not None:
                name = f"{function.__name__} {step.label}" if step else function.__name__
                self._log.append(f"{name} {ending} {1000 * seconds:.1f} ms")
        return result, seconds
