"""The gridloom command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command line, and returns the exit status."""
    # Python's own handler would not run before the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["gridloom", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
