"""Drafts: the temporary files of a save, which replace their targets whole or not at all.

Where the file system allows, a draft has no name until it is complete, so that a killed job leaves
nothing behind. Otherwise its writer holds a lock on it, and a later save removes a draft whose lock
is free. Many cluster file systems keep locks within a node, so a draft's name says who can see its
lock, and all other processes leave it alone.
"""

import fcntl
import hashlib
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from .. import _native
from .._shares import WRITING
from . import file_errors, from_first_rank
from .mount import boot_id, mount_of

PREFIX = ".gridloom-"


class Draft:
    """An empty file beside `target`, with its permissions. Leaving a `with` block removes it."""

    def __init__(self, target: str) -> None:
        self.target, self.folder = target, os.path.dirname(target)
        self.prefix = PREFIX
        self.name: str | None = None
        self.descriptors: list[int] = []

    def __enter__(self) -> Self:
        try:
            self.create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self.name:
            with suppress(OSError):
                os.remove(self.name)
        for descriptor in self.descriptors:
            with suppress(OSError):
                os.close(descriptor)

    def create(self) -> None:
        permissions = None
        with suppress(FileNotFoundError):
            permissions = stat.S_IMODE(require_regular(self.target).st_mode)
            # Renaming would succeed even on a file that is write-protected. The file stays open so
            # that the rename is quick, and does not wait for the old blocks to be freed.
            self.descriptors.append(os.open(self.target, os.O_WRONLY))
        try:
            self.descriptors.append(os.open(self.folder, os.O_WRONLY | os.O_TMPFILE, 0o666))
            # A container may number its processes otherwise than /proc does.
            is_nameless = os.path.samestat(os.stat(self.path), os.fstat(self.descriptor))
        except OSError:
            is_nameless = False
        if not is_nameless:
            name = self.new_name()
            self.descriptors.append(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            self.name = name
        if permissions is not None:
            os.fchmod(self.descriptor, permissions)
        # A name that speaks of a lock comes only after the lock, or the draft would look abandoned.
        if try_lock(self.descriptor):
            self.prefix = locked_prefix(self.folder)
            if self.name:
                os.rename(self.name, name := self.new_name())
                self.name = name

    @property
    def descriptor(self) -> int:
        return self.descriptors[-1]

    @property
    def path(self) -> str:
        """A draft without a name has a path in /proc, for the processes that can see this one."""
        return self.name or f"/proc/{os.getpid()}/fd/{self.descriptor}"

    def new_name(self) -> str:
        return os.path.join(self.folder, self.prefix + os.urandom(9).hex())

    def give_name(self) -> str:
        if not self.name:
            # Python follows the link in /proc only if it is given some `dir_fd`.
            os.link(self.path, name := self.new_name(), src_dir_fd=self.descriptor)
            self.name = name
        return self.name

    def publish(self) -> None:
        os.rename(self.give_name(), self.target)
        self.name = None


def require_regular(path: str) -> os.stat_result:
    """Refuses folders, pipes and devices, since ranks work at different positions at once."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        is_folder = stat.S_ISDIR(status.st_mode)
        raise OSError("it is a folder" if is_folder else "it is not a regular file")
    return status


def path_to_draft(draft: Draft | None, folder: str, label: str, ranks: _native.Comm) -> str:
    """Returns this rank's path to the draft of rank 0, which must lie in `folder`. Collective."""
    path = os.fsdecode(from_first_rank(os.fsencode(draft.path if draft else ""), ranks, WRITING))
    own = bytes(16)
    with suppress(OSError):
        files = [(each.st_dev, each.st_ino) for each in map(os.stat, (path, folder))]
        own = digest(boot_id(), files)
    if ranks.all_gather(own, WRITING) == own * ranks.size() and any(own):
        return path
    with file_errors(ranks, "write", label):
        name = draft.give_name() if draft else ""
    first, name = os.path.split(os.fsdecode(from_first_rank(os.fsencode(name), ranks, WRITING)))
    with file_errors(ranks, "write", label):
        try:
            os.stat(path := os.path.join(folder, name))
        except FileNotFoundError:
            raise OSError(
                f"the folder {folder} is not the folder {first} of rank 0; all ranks must save to "
                "one folder, on a file system that they share"
            ) from None
    return path


@contextmanager
def writing(path: str) -> Iterator[int]:
    """Opens a draft for writing only, and at the end syncs and closes it."""
    descriptor = os.open(path, os.O_WRONLY)
    try:
        yield descriptor
        # A checkpoint must not replace the last one while it is only in a cache.
        os.fdatasync(descriptor)
    finally:
        os.close(descriptor)


def write_at(descriptor: int, data: bytes | bytearray | memoryview, position: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, position)
        data, position = data[written:], position + written


def digest(*values: object) -> bytes:
    return hashlib.blake2b(repr(values).encode(), digest_size=16).digest()


def locked_prefix(folder: str) -> str:
    """Returns how the name of a draft begins if this process can see its lock."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        node = digest(boot_id(), os.fstat(descriptor).st_dev).hex()[:16]
        return f"{PREFIX}{'locked' if mount_of(descriptor).shares_locks else node}-"
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    """Takes a draft's lock until the file is closed, and says whether that worked."""
    # A lock on more than the first byte would entitle an NFS client to write back whole pages.
    first_byte = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, first_byte)
        return True
    return False


def remove_abandoned(folder: str) -> None:
    """Removes the drafts whose writer is gone. What cannot be removed stays."""
    with suppress(OSError), os.scandir(folder) as entries:
        prefix = locked_prefix(folder)
        for entry in entries:
            if entry.name.startswith(prefix) and entry.is_file(follow_symlinks=False):
                with suppress(OSError), open(os.open(entry, os.O_WRONLY), "wb") as draft:
                    if try_lock(draft.fileno()):
                        os.remove(entry)
