"""Each rank reads its own box of an HDF5 file through h5py, whatever wrote the file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._arguments import Dtype
from .._errors import ArgumentError, ArgumentTypeError
from .._layout import Box
from .._shares import READING, Share
from . import file_errors, import_h5py
from .blocks import BLOCK_BYTES, Blocks, within
from .draft import require_regular
from .names import XDMF_GROUP, says_hdf5
from .same_file import require_same_bytes

SIGNATURE, NPY_SIGNATURE = b"\x89HDF\r\n\x1a\n", b"\x93NUMPY"
# An error lists at most this many of a file's names.
LISTED_NAMES = 20


def signature(path: str) -> bytes | None:
    """Returns the signature that a file has. HDF5's may follow a user block of 2ⁿ bytes."""
    length = require_regular(path).st_size
    with open(path, "rb", buffering=0) as file:
        if file.read(len(NPY_SIGNATURE)) == NPY_SIGNATURE:
            return NPY_SIGNATURE
        starts = (0, *(1 << n for n in range(9, length.bit_length())))
        is_hdf5 = any(os.pread(file.fileno(), len(SIGNATURE), at) == SIGNATURE for at in starts)
    return SIGNATURE if is_hdf5 else None


def seems_hdf5(path: str) -> bool:
    """Goes by a file's signature, or by its name if it has none."""
    with suppress(OSError, ValueError):
        if found := signature(path):
            return found == SIGNATURE
    return says_hdf5(path)


class Hdf5Array(NamedTuple):
    """A dataset, or a group whose datasets are the members of structured records."""

    label: str
    shape: tuple[int, ...]
    dtype: Dtype
    # The datasets by member. One that is the whole array has the key `...`.
    datasets: dict[Any, Any]
    ranks: _native.Comm

    def read(self, share: Share) -> None:
        """Fills a share, and leaves its ghosts alone. The call is collective."""
        layout = share.layout
        with file_errors(self.ranks, "read", self.label):
            for index, item in zip(np.ndindex(share.lists), share.items, strict=True):
                for member, dataset in self.datasets.items():
                    values = item[layout.interior][member][(None,) * len(index)]
                    start = (*index, *layout.start, *[0] * (dataset.ndim - len(self.shape)))
                    box = Box(start, values.shape)
                    for block in Blocks(box, BLOCK_BYTES // values.itemsize, dataset.chunks):
                        values[within(block, box).slices] = dataset[block.slices]


class Hdf5File:
    """A file that all ranks have opened. Its methods are collective."""

    def __init__(self, path: str, file: Any, ranks: _native.Comm) -> None:
        self.path, self.file, self.ranks = path, file, ranks
        self.compared: set[bytes] = set()
        self.require_same(file)

    def require_same(self, file: Any) -> None:
        require_same_bytes(file.filename, file.id.get_vfd_handle(), self.ranks, self.compared)

    def contents(self) -> tuple[dict[str, tuple[tuple[int, ...], Dtype]], dict[str, Any]]:
        with file_errors(self.ranks, "read", self.path):
            arrays = {name: (it.shape, native(it.dtype)) for name, it in walk(self.file)}
            return arrays, dict(self.file.attrs)

    def array(self, name: str | None) -> Hdf5Array:
        """Finds the array of a name, or else the file's only one."""
        with file_errors(self.ranks, "read", self.path):
            name = self.only_name() if name is None else name
            found, label = entry(self.file, name), f"{name!r} in {self.path}"
            if is_array(found):
                array = Hdf5Array(label, found.shape, native(found.dtype), {...: found}, self.ranks)
            elif is_group(found):
                array = self.records(found, label)
            else:
                raise ArgumentError(f"{self.path} has no array {name!r}; {self.why_not(name)}")
            if array.dtype.hasobject or array.dtype.shape:
                raise ArgumentTypeError(
                    f"{label} holds {array.dtype}, not numbers or plain records"
                )
            for dataset in array.datasets.values():
                require_sources(dataset, self.ranks)
        # An external link may lead each rank to another file.
        self.ranks.require_same("a file's array", f"{array.dtype} of shape {array.shape}", READING)
        for dataset in array.datasets.values():
            self.require_same(dataset.file)
        return array

    def records(self, group: Any, label: str) -> Hdf5Array:
        datasets = dict(children(group))
        lengths = {each.shape[:1] if is_array(each) else () for each in datasets.values()}
        if len(lengths) != 1 or () in lengths:
            raise ArgumentError(
                f"{label} is a group, but not of arrays with one length; it has {listing(group)}"
            )
        dtype = np.dtype([(key, native(it.dtype), it.shape[1:]) for key, it in datasets.items()])
        label = f"the group of records {label}"
        return Hdf5Array(label, lengths.pop(), dtype, datasets, self.ranks)

    def only_name(self) -> str:
        if len(names := [name for name, _ in islice(children(self.file), 2)]) != 1:
            raise ArgumentError(f"pass the name of an array; {self.path} has {listing(self.file)}")
        return names[0]

    def why_not(self, name: str) -> str:
        if hasattr(link := link_of(self.file, name), "path"):
            where = getattr(link, "filename", "the same file")
            return f"it is a link to {link.path!r} in {where}, which cannot be opened"
        return f"it has {listing(self.file)}"


@contextmanager
def opened(path: str, ranks: _native.Comm) -> Iterator[Hdf5File]:
    """Opens a file on all ranks. The call is collective."""
    with ExitStack() as stack:
        with file_errors(ranks, "read", path):
            if (found := signature(path)) != SIGNATURE:
                advice = "; a .npy file has no names or attributes" if found else ""
                raise OSError(f"it is not an HDF5 file{advice}")
            file = stack.enter_context(open_for_reading(path))
        yield Hdf5File(path, file, ranks)


def open_for_reading(path: str) -> Any:
    try:
        # Locks fail on many cluster file systems, and a save never changes a file in place.
        return import_h5py().File(path, "r", locking=False)
    except OSError:
        # If the program has the file open too, HDF5 insists on the same setting.
        return import_h5py().File(path, "r")


def is_group(found: object) -> bool:
    return isinstance(found, import_h5py().Group)


def is_array(found: Any) -> bool:
    return isinstance(found, import_h5py().Dataset) and found.shape is not None


def native(dtype: Dtype) -> Dtype:
    return dtype if dtype.isnative or dtype.names else dtype.newbyteorder("=")


def entry(group: Any, name: str) -> Any:
    """Returns None if there is no such name, or its link leads nowhere or to itself."""
    try:
        return group[name]
    except (KeyError, RuntimeError):
        # An entry of the file itself that cannot be opened is damaged.
        if isinstance(link_of(group, name), import_h5py().HardLink):
            raise
    return None


def link_of(group: Any, name: str) -> Any:
    with suppress(KeyError, RuntimeError):
        return group.get(name, getlink=True)
    return None


def children(group: Any) -> Iterator[tuple[str, Any]]:
    return ((key, entry(group, key)) for key in group if key != XDMF_GROUP)


def walk(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields the arrays below a group. It follows links, except those that lead in a circle."""
    for key, found in children(group):
        if is_array(found):
            yield f"{prefix}{key}", found
        elif is_group(found) and found not in (group, *above):
            yield from walk(found, f"{prefix}{key}/", (group, *above))


def listing(group: Any) -> str:
    names = [repr(name) for name, _ in islice(walk(group), LISTED_NAMES + 1)]
    return ", ".join(names[:LISTED_NAMES] + ["..."] * (len(names) > LISTED_NAMES)) or "no arrays"


def require_sources(dataset: Any, ranks: _native.Comm) -> None:
    """Checks this rank's share of a virtual dataset's sources. HDF5 reads a lost one as zeros."""
    if not dataset.is_virtual or "HDF5_VDS_PREFIX" in os.environ:
        return
    own, mappings = dataset.file.filename, dataset.id.get_create_plist()
    for number in range(mappings.get_virtual_count())[ranks.rank() :: ranks.size()]:
        path, name = mappings.get_virtual_filename(number), mappings.get_virtual_dsetname(number)
        # A name with % is a pattern for any number of sources.
        if "%" in path + name:
            continue
        tails = (own,) if path == "." else (path, os.path.basename(path))
        folders = ("",) if path == "." else (os.path.dirname(own), "")
        places = (os.path.join(folder, tail) for tail in tails for folder in folders)
        if place := next(filter(os.path.exists, places), None):
            with open_for_reading(place) as source:
                if is_array(entry(source, name)):
                    continue
        raise OSError(
            f"{dataset.name!r} takes values from {name!r} in {path}, which does not exist"
        )
