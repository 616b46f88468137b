"""Long work shows a progress bar on a terminal; short work shows nothing."""

import contextlib
import os
import pty
import subprocess

import numpy as np
from launch import COMMAND


def on_terminal(shape):
    np.save("in.npy", np.ones(shape, np.int8))
    screen, terminal = pty.openpty()
    command = [*COMMAND, "fft", "in.npy", "out.npy", "--ranks", "2"]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        # Reading fails once the command has closed the terminal.
        with contextlib.suppress(OSError):
            while True:
                shown += os.read(screen, 4096)
    assert process.returncode == 0
    return shown


shown = on_terminal((256, 128, 128))
assert b"reading" in shown and b"%" in shown and shown.endswith(b"\x1b[2K"), shown
assert on_terminal((16, 16)) == b""
print("checked")
