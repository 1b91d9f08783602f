"""Where a plugin comes from, and a hash of its code, for the cache, run records and models."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType

from mammotex.plugins.pickling import serialize_plugins
from mammotex.plugins.registry import FILE_MODULE_PREFIX, PluginEntry
from mammotex.storage.hashing import hash_file, hash_values
from mammotex.storage.packages import get_package_version


def get_plugin_origin(entry: PluginEntry) -> dict[str, str]:
    """Return the plugin's `package` and `version`, its `file`, or its `registered` name."""
    if entry.package:
        return {"package": entry.package, "version": get_package_version(entry.package) or ""}
    return {
        "file"
        if entry.plugin.endswith(".py") or _is_from_file(entry)
        else "registered": entry.plugin
    }


def describe_plugins(entries: Iterable[PluginEntry]) -> list[dict[str, str]]:
    """Return the kind, name, origin and source hash of each plugin that is not built in."""
    return [
        {"kind": entry.kind, "name": entry.name}
        | get_plugin_origin(entry)
        | {"source_hash": hash_plugin(entry)}
        for entry in dict.fromkeys(entries)
        if not entry.is_built_in
    ]


def hash_plugin(entry: PluginEntry) -> str:
    """Hash the plugin's file as it was loaded, or its package's source, or else its class."""
    module_name = entry.cls.__module__
    if _is_from_file(entry):
        return module_name.removeprefix(FILE_MODULE_PREFIX)
    if entry.package:
        return hash_package_source(module_name)
    return hash_values(*_DefinitionWalker(module_name).walk(entry.cls))


def hash_package_source(module_name: str, suffixes: tuple[str, ...] = (".py", ".json")) -> str:
    """Hash the files with these `suffixes` in the top-level package of an imported module."""
    package = sys.modules[module_name.partition(".")[0]]
    if hasattr(package, "__path__"):
        paths = [
            Path(directory, name)
            for root in package.__path__
            for directory, _, names in os.walk(root)
            for name in names
            if name.endswith(suffixes)
        ]
    else:
        file = getattr(package, "__file__", None)
        paths = [Path(file)] if file else []
    return hash_values(*(hash_file(path) for path in sorted(paths)))


def _is_from_file(entry: PluginEntry) -> bool:
    return entry.cls.__module__.startswith(FILE_MODULE_PREFIX)


class _DefinitionWalker:
    """Yields the code of a class, and the globals of its module that the code uses.

    A notebook's class has no source file, and its pickle differs between processes and depends on
    line numbers. What this yields does not.
    """

    def __init__(self, module_name: str) -> None:
        self.module_name = module_name
        self._visited: dict[int, object] = {}

    def walk(self, *values: object) -> Iterator[object]:
        for value in values:
            if isinstance(value, str | bytes | int | float | None):
                yield value
            elif isinstance(value, ModuleType):
                yield value.__name__
            elif isinstance(value, tuple):
                yield len(value)
                yield from self.walk(*value)
            elif isinstance(value, set | frozenset):
                yield sorted(hash_values(*self.walk(item)) for item in value)
            elif id(value) not in self._visited:
                self._visited[id(value)] = value
                yield from self.walk(*self._get_parts(value))

    def _get_parts(self, value: object) -> Iterable[object]:
        match value:
            case list():
                return value
            case Mapping():
                return value.items()
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case CellType():
                with suppress(ValueError):  # the cell is empty
                    return [value.cell_contents]
                return []
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case FunctionType() | type() if value.__module__ != self.module_name:
                return value.__module__, value.__qualname__
            case FunctionType():
                names = sorted(_get_global_names(value.__code__))
                used = [value.__globals__.get(name) for name in names if not name.startswith("__")]
                defaults = value.__defaults__, value.__kwdefaults__
                return value.__code__, defaults, value.__closure__, used
            case type():
                members = [pair for pair in vars(value).items() if _affects_behaviour(*pair)]
                return value.__bases__, members
        if hasattr(value, "__wrapped__"):  # such as a function under functools.cache
            return [value.__wrapped__]
        if type(value).__module__ == self.module_name:
            return type(value), getattr(value, "__dict__", None)
        with suppress(Exception):
            return [serialize_plugins(value)]
        return [type(value)]


def _get_global_names(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_get_global_names, nested))


def _affects_behaviour(name: str, member: object) -> bool:
    """Whether a class member is hashed. Metadata such as `__firstlineno__` is not."""
    if name.startswith("__"):
        return isinstance(member, FunctionType) and not name.startswith("__annotate")
    return name != "_abc_impl"
