"""The gridloom command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    """Runs the command line, and returns the exit status."""
    # Python's own handler would not run before the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores this signal, and so would a program that `gridloom run` starts.
    if sys.argv[1:2] == ["run"]:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # The package's folder is also the prefix of the C libraries.
    home = os.path.join(os.path.dirname(__file__), "lib")
    return _native.command(["gridloom", *sys.argv[1:]], home)


if __name__ == "__main__":
    sys.exit(main())
