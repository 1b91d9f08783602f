"""Breast density from mammogram texture. Research software, not a medical device.

The public names are listed in `__init__.pyi`, for editors and type checkers. Each is imported
on first use, so that the command line starts quickly.
"""

import lazy_loader

_load_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _load_attribute(name)
