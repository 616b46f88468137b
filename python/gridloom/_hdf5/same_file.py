"""Makes sure that the ranks read one array, although one name may lead to several files."""

import hashlib
import os

import numpy as np

from .. import _native
from .._shares import READING
from . import file_errors, from_first_rank
from .draft import digest
from .mount import boot_id, mount_of

HASHED_BYTES = 1 << 20


def require_same_bytes(
    path: str, descriptor: int, ranks: _native.Comm, compared: set[bytes]
) -> None:
    """Raises unless the ranks have opened one file, or copies of it. The call is collective.

    Each copy is read once, in shares among the ranks that have opened it. `compared` remembers the
    files that have passed.
    """
    with file_errors(ranks, "read", path):
        status = os.fstat(descriptor)
        # Each node has its own device number for a network file system.
        disk = (boot_id(), status.st_dev) if mount_of(descriptor).is_local else None
    own = digest(disk, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    every = ranks.all_gather(own, READING)
    if every == own * ranks.size() or every in compared:
        return
    files = np.frombuffer(every, f"V{len(own)}")
    sharers = np.flatnonzero(files == files[ranks.rank()]).tolist()
    with file_errors(ranks, "read", path):
        starts = range(0, status.st_size, HASHED_BYTES)[sharers.index(ranks.rank()) :: len(sharers)]
        # A sum over blocks does not depend on the number of shares.
        total = sum(block_hash(descriptor, start) for start in starts) % 2**64
    sums = np.frombuffer(ranks.all_gather(np.uint64(total).tobytes(), READING), np.uint64)
    first = os.fsdecode(from_first_rank(os.fsencode(os.path.abspath(path)), ranks, READING))
    with file_errors(ranks, "read", os.path.abspath(path)):
        if sums[sharers].sum() != sums[files == files[0]].sum():
            raise OSError(
                f"it has other contents than the file {first} of rank 0; all ranks must load the "
                "same file, or copies of it"
            )
    compared.add(every)


def block_hash(descriptor: int, start: int) -> int:
    block = start.to_bytes(8) + os.pread(descriptor, HASHED_BYTES, start)
    return int.from_bytes(hashlib.sha256(block).digest()[:8])
