"""The work is in another module, since spawned workers cannot import a package's `__main__`."""

import sys
from pathlib import Path

from tools.networks.building import rebuild

rebuild(Path(sys.argv[1]))
