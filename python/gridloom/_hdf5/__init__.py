"""Checkpoints in HDF5, through a serial h5py that is imported on first use.

`writer` and `reader` take the steps of a save and of a load. They keep the promises of the
library's .npy files, whose code is in `crates/gridloom/src/io/npy`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _native
from .._communicator import shared_errors
from .._errors import Error
from .._shares import READING, WRITING


def import_h5py() -> Any:
    try:
        import h5py
    except ImportError as error:
        raise Error(f"HDF5 files need h5py; run `pip install h5py` ({error})") from error
    return h5py


@contextmanager
def file_errors(ranks: _native.Comm, action: str, label: str) -> Iterator[None]:
    """Works like `shared_errors`, and words the system's errors as in "cannot read u.h5: ..."."""
    with shared_errors(ranks, READING if action == "read" else WRITING):
        try:
            yield
        # h5py raises the last two for damaged files.
        except (OSError, KeyError, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Error(f"cannot {action} {label}: {cause}") from error


def from_first_rank(value: bytes, ranks: _native.Comm, activity: str) -> bytes:
    """Returns the short value of rank 0. The call is collective."""
    length = int.from_bytes(ranks.all_gather(len(value).to_bytes(4), activity)[:4])
    return ranks.all_gather(value[:length].ljust(length), activity)[:length]
