"""Serialization of plugins for worker processes."""

import annotationlib
import inspect
import io
from typing import Any

import cloudpickle


def stringify_annotations(function: Any) -> None:
    """Replace a function's annotations with strings if they cannot be evaluated.

    Annotations may name a `TYPE_CHECKING` import. cloudpickle and scikit-learn evaluate them,
    which raises `NameError`.
    """
    if inspect.isfunction(function):
        try:
            annotationlib.get_annotations(function)
        except Exception:
            function.__annotations__ = annotationlib.get_annotations(
                function, format=annotationlib.Format.STRING
            )


class _PluginPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, annotationlib.ForwardRef):  # the type of a dataclass field
            return str, (value.__forward_arg__,)
        stringify_annotations(value)
        return super().reducer_override(value)


def serialize_plugins(value: object) -> bytes:
    """Pickle `value`, which may contain plugins that a worker cannot import."""
    _PluginPickler(file := io.BytesIO()).dump(value)
    return file.getvalue()
