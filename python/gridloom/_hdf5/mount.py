"""What Linux says about the file system of an open file."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

# File systems that one kernel has to itself, so that it sees every lock on them.
DISKS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "ramfs")
# Other file systems of one node, of which several may have the same inode numbers and times.
IMAGES = ("overlay", "squashfs", "erofs", "iso9660", "vfat", "exfat")


@cache
def boot_id() -> bytes:
    """Returns an id of the node. If Linux gives none, each process counts as a node."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_bytes()
    return os.urandom(16)


class Mount(NamedTuple):
    """A file system's type and options. Both are empty for one that Linux does not list."""

    kind: str = ""
    options: str = ""

    @property
    def is_local(self) -> bool:
        return self.kind in DISKS + IMAGES

    @property
    def shares_locks(self) -> bool:
        """Tells whether locks are known to hold against other nodes, and not only on this one."""
        options = set(self.options.split(","))
        if self.kind in ("nfs", "nfs4"):
            reach_server = options & {"local_lock=none", "local_lock=flock"}
            return bool(reach_server) and "nolock" not in options
        if self.kind == "lustre":
            return "flock" in options
        return self.kind in ("gpfs", "ceph", *DISKS)


def mount_of(descriptor: int) -> Mount:
    with suppress(OSError, IndexError):
        about = Path(f"/proc/self/fdinfo/{descriptor}").read_text()
        number = re.findall(r"mnt_id:\s*(\d+)", about)[0]
        table = Path("/proc/self/mountinfo").read_text(errors="replace")
        return Mount(*re.findall(rf"(?m)^{number} .*? - (\S+) \S* (\S+)", table)[0])
    return Mount()
