"""How command.rs tells the scripts to start gridloom: its options, then the command."""

import subprocess
import sys

OPTIONS = sys.argv[1].split()
COMMAND = sys.argv[2:]


def fft(*arguments, **more):
    command = [*COMMAND, "fft", *map(str, arguments), *OPTIONS]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=60,
        stdin=subprocess.DEVNULL,
        check=False,
        **more,
    )
