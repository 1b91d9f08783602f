"""Discovering plugins and resolving their names. One plugin's error never disables another."""

import inspect
import os
import sys
from annotationlib import Format
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle
import pluggy
import xxhash

from mammotex.errors import PluginError, describe_error, suggest_choice
from mammotex.plugins import hooks
from mammotex.plugins.hooks import HOOKS, hookimpl
from mammotex.plugins.pickling import stringify_annotations

FILE_MODULE_PREFIX = "mammotex_plugin_file_"


@dataclass(frozen=True)
class PluginEntry:
    """A registered class. `plugin` names its provider: a package, a file or a Python object."""

    kind: str
    name: str
    cls: type
    plugin: str
    package: str | None

    @property
    def is_built_in(self) -> bool:
        return self.package == "mammotex"

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.cls, annotation_format=Format.FORWARDREF).parameters

    def create(self, parameters: dict[str, Any]) -> Any:
        """Return an instance, or raise `PluginError` for invalid `parameters`."""
        accepted, title = self.parameters, f"The {self.kind} '{self.name}'"
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for key in sorted(parameters.keys() - accepted.keys()):
                hint = suggest_choice(key, accepted)
                raise PluginError(f"{title} has no parameter '{key}'. {hint}")
        try:
            return self.cls(**parameters)
        except Exception as error:
            cause = error if isinstance(error, TypeError | ValueError) else describe_error(error)
            raise PluginError(f"{title} rejected its parameters: {cause}") from error


class _HookResult(NamedTuple):
    """The entries of one kind by name, and (plugin, message) for each plugin with an error."""

    entries: dict[str, PluginEntry]
    errors: list[tuple[str, str]]


class Registry:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("mammotex")
        self._manager.add_hookspecs(hooks)
        self._packages: dict[str, str] = {}
        self._load_errors: list[str] = []
        self._hook_results: dict[str, _HookResult] = {}
        # The built-ins are an entry point too. They load first, so that they keep their names.
        points = entry_points(group="mammotex")
        for point in sorted(points, key=lambda point: (point.name != "mammotex", point.name)):
            package = point.dist.name if point.dist else point.name
            name = package if package not in self._packages else f"{package}:{point.name}"
            try:
                self._register(point.load(), name)
                self._packages[name] = package
            except (Exception, SystemExit) as error:
                self._load_errors.append(
                    f"Plugin '{point.name}' of the package {package} failed to load "
                    f"({describe_error(error)}). Fix or uninstall the package."
                )

    def _register(self, plugin: object, name: str) -> None:
        self._hook_results.clear()
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
            if not self._manager.get_hookcallers(plugin):
                raise PluginError("it has no function marked with @mammotex.hookimpl")
        except Exception:
            self.remove(name)
            raise

    def add(self, plugin: object, name: str) -> None:
        """Add a plugin, replacing any of the same name. One with an error is rejected entirely."""
        if name in self._packages:
            raise PluginError(f"Plugin name '{name}' belongs to a package. Choose another.")
        self.remove(name)
        try:
            self._register(plugin, name)
        except (ValueError, pluggy.PluginValidationError) as error:
            raise PluginError(f"Plugin '{name}' cannot be registered: {error}.") from error
        implemented = {caller.name for caller in self._manager.get_hookcallers(plugin) or []}
        for kind in (kind for kind, hook in HOOKS.items() if hook in implemented):
            for plugin_name, message in self._call_hook(kind).errors:
                if plugin_name == name:
                    self.remove(name)
                    raise PluginError(message)

    def remove(self, name: str) -> None:
        self._hook_results.clear()
        if self._manager.has_plugin(name):
            self._manager.unregister(name=name)

    def _call_hook(self, kind: str) -> _HookResult:
        if kind in self._hook_results:
            return self._hook_results[kind]
        entries: dict[str, PluginEntry] = {}
        errors = []
        for implementation in getattr(self._manager.hook, HOOKS[kind]).get_hookimpls():
            plugin = implementation.plugin_name
            try:
                classes = dict(implementation.function() or {})
                if not all(isinstance(n, str) and callable(cls) for n, cls in classes.items()):
                    raise PluginError("it must return {name: class}")
            except Exception as error:
                cause = f"failed in {HOOKS[kind]} ({describe_error(error)})"
                errors.append((plugin, f"Plugin '{plugin}' {cause}. Fix or remove the plugin."))
                continue
            for name, cls in classes.items():
                if name in entries:
                    cause = f"the {kind} name '{name}', which '{entries[name].plugin}' already uses"
                    errors.append((plugin, f"Plugin '{plugin}' registers {cause}. Rename it."))
                else:
                    stringify_annotations(cls.__init__)  # scikit-learn's get_params evaluates them
                    entries[name] = PluginEntry(kind, name, cls, plugin, self._packages.get(plugin))
        self._hook_results[kind] = _HookResult(entries, errors)
        return self._hook_results[kind]

    def get_entries(self, kind: str) -> dict[str, PluginEntry]:
        return self._call_hook(kind).entries

    def get_errors(self) -> list[str]:
        """Return the errors of installed plugins, for the hooks that have been called."""
        messages = (message for _, errors in self._hook_results.values() for _, message in errors)
        return [*self._load_errors, *messages]

    def get_entry(self, kind: str, name: str) -> PluginEntry:
        entries = self.get_entries(kind)
        if name not in entries:
            cause = f"Unknown {kind} '{name}'. {suggest_choice(name, entries)}"
            remedy = "A plugin must be installed, or loaded with --plugin FILE.py."
            raise PluginError(" ".join([cause, remedy, *self.get_errors()]))
        return entries[name]


@cache
def get_registry() -> Registry:
    return Registry()


def register(plugin: object = None, name: str | None = None, **classes: dict[str, type]) -> str:
    """Register a plugin in this process.

    Registering again replaces the earlier plugin, so a notebook cell can be edited and rerun.

    Parameters
    ----------
    plugin
        A module, class or object with `@hookimpl` functions, or one such function.
    name
        The name to register it under; by default, its own name.
    **classes
        Instead of `plugin`, the classes themselves by hook: `topologies={"diamond": Diamond}`.

    Returns
    -------
    str
        The name to pass to `unregister`.

    Examples
    --------
    >>> import dataclasses, mammotex
    >>> class Invert:
    ...     def process_image(self, mammogram):
    ...         return dataclasses.replace(mammogram, pixels=255 - mammogram.pixels)
    >>> name = mammotex.register(preprocessors={"invert": Invert})
    >>> mammotex.list_plugins()["preprocessors"][-1]["name"]
    'invert'
    >>> mammotex.unregister(name)
    """
    if plugin is None:
        name = name or "+".join(key for by_name in classes.values() for key in by_name)
        functions = {f"mammotex_{hook}": _make_hook(by_name) for hook, by_name in classes.items()}
        plugin = SimpleNamespace(**functions)
    elif classes:
        raise PluginError("Pass either a plugin or its classes to register, not both.")
    name = name or str(getattr(plugin, "__name__", type(plugin).__name__))
    if inspect.isfunction(plugin):
        plugin = SimpleNamespace(**{plugin.__name__: plugin})
    elif inspect.isclass(plugin):
        plugin = plugin()
    get_registry().add(plugin, name)
    return name


def _make_hook(classes: dict[str, type]) -> Any:
    return hookimpl(lambda: classes)


def unregister(name: str) -> None:
    """Remove a plugin from this process.

    Parameters
    ----------
    name
        What `register` or `load_plugin` returned.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.unregister(mammotex.register(topologies={"ring": mammotex.Circle}))
    >>> "ring" in [row["name"] for row in mammotex.list_plugins()["topologies"]]
    False
    """
    get_registry().remove(name)


def load_plugin(path: str | os.PathLike[str]) -> str:
    """Execute a Python file and register its hooks, as `--plugin` does.

    Parameters
    ----------
    path
        A file with `@hookimpl` functions.

    Returns
    -------
    str
        The name to pass to `unregister`.

    Examples
    --------
    >>> import mammotex, pathlib
    >>> _ = pathlib.Path("rings.py").write_text('''
    ... import mammotex
    ...
    ... @mammotex.hookimpl
    ... def mammotex_topologies():
    ...     return {"ring": mammotex.Circle}
    ... ''')
    >>> name = mammotex.load_plugin("rings.py")
    >>> mammotex.list_plugins()["topologies"][-1]["name"]
    'ring'
    >>> mammotex.unregister(name)
    """
    file = Path(path)
    try:
        source = file.read_bytes()
        # The module's name depends on its source, which is always recompiled: bytecode caches are
        # keyed by size and modification time, and can miss a quick edit.
        module = ModuleType(FILE_MODULE_PREFIX + xxhash.xxh3_64_hexdigest(source))
        module.__file__ = str(file)
        sys.modules[module.__name__] = module
        exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        message = f"Plugin file {file} failed to load ({describe_error(error)}). Fix the file."
        raise PluginError(message) from error
    cloudpickle.register_pickle_by_value(module)
    return register(module, str(file.resolve()))


def list_plugins() -> dict[str, list[dict[str, str]]]:
    """List every usable plugin, as `mammotex plugins` does.

    Returns
    -------
    dict
        For each hook, the `name`, `plugin`, `parameters` and `summary` of each class.

    Examples
    --------
    >>> import mammotex
    >>> circle = mammotex.list_plugins()["topologies"][0]
    >>> circle["name"], circle["plugin"], circle["parameters"]
    ('circle', 'mammotex', 'radius, points')
    """
    registry = get_registry()
    return {
        hook.removeprefix("mammotex_"): list(
            map(_describe_entry, registry.get_entries(kind).values())
        )
        for kind, hook in HOOKS.items()
    }


def _describe_entry(entry: PluginEntry) -> dict[str, str]:
    parameters = (
        p.name if p.default is p.empty else f"{p.name}={p.default!r}"
        for p in entry.parameters.values()
    )
    return {
        "name": entry.name,
        "plugin": entry.plugin,
        "parameters": ", ".join(parameters),
        "summary": (entry.cls.__doc__ or "").strip().partition("\n")[0],
    }
