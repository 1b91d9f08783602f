"""The command line: parse, call, print. Heavy modules are imported only by a running command."""

from mammotex.cli import commands  # noqa: F401  (importing it adds the commands to `main`)
from mammotex.cli.main import main

__all__ = ["main"]
