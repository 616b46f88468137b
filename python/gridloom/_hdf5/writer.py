"""Saves an HDF5 file and its XDMF file.

The order of the steps serves NFS, where a client that knows a whole page writes it back whole, and
so wipes out what other clients have put there:

1. Rank 0 lays the file out in memory and gives the draft its length, but writes nothing.
2. Each rank opens the draft for writing only, writes its boxes, syncs and closes.
3. Rank 0 opens the draft again, which makes its client check its cache, and writes the rest.
4. Once both drafts are on the disk, rank 0 renames them.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from .. import _native
from .._communicator import shared_errors
from .._errors import ArgumentError
from .._shares import WRITING, Share, rows, share_to_save
from . import file_errors, from_first_rank, xdmf
from .boxes import BoxWriter, Dataset, tiling_boxes
from .draft import Draft, digest, path_to_draft, remove_abandoned, write_at, writing
from .names import require_distinct, xdmf_path
from .skeleton import checked_attrs, lay_out


def save(
    path: str,
    arrays: Mapping[str, Any],
    layouts: Mapping[str, Any],
    attrs: Mapping[str, Any] | None,
    ranks: _native.Comm,
) -> None:
    """Checks the arrays and attributes, and writes them. The call is collective."""
    with shared_errors(ranks, WRITING):
        require_distinct(arrays)
        attrs = checked_attrs(attrs)
    ranks.require_same("the list of names", repr(sorted(arrays)), WRITING)
    ranks.require_same("the list of attrs", repr(list(attrs)), WRITING)
    for name, value in attrs.items():
        ranks.require_same(f"attrs[{name!r}]", summary(value), WRITING)
    datasets, groups = [], []
    for name in sorted(arrays):
        layout = layouts[name]
        share = share_to_save(repr(name), arrays[name], layout, ranks)
        parts = {name: share}
        if layout is None and share.dtype.names and len(share.shape) == 1:
            groups.append(name)
            parts = members(name, share)
        for part_name, part in parts.items():
            boxes = tiling_boxes(repr(part_name), part.layout, ranks)
            datasets.append(Dataset(part_name, part, len(layout.shape) if layout else 0, boxes))
    with shared_errors(ranks, WRITING):
        datasets += xdmf.vertex_numbers(datasets)
    write(path, datasets, groups, attrs, ranks)


def summary(value: np.ndarray[Any, Any]) -> str:
    """Returns a short text that tells an attribute from others."""
    text = repr(value.tolist())
    return text if len(text) < 100 else f"{text[:40]}... with hash {digest(text).hex()[:12]}"


def members(name: str, records: Share) -> dict[str, Share]:
    """Splits structured records into an array for each member, since XDMF cannot select members."""
    (array,), layout, parts = records.items, records.layout, {}
    for member in records.dtype.names or ():
        if member in ("", ".") or "/" in member or "\0" in member:
            raise ArgumentError(f"a member of {name!r} cannot have the name {member!r}")
        column = rows(layout.shape + array[member].shape[1:], layout.start[0], len(array))
        parts[f"{name}/{member}"] = Share([array[member]], (), column)
    return parts


def write(
    path: str,
    datasets: Sequence[Dataset],
    groups: Sequence[str],
    attrs: Mapping[str, Any],
    ranks: _native.Comm,
) -> None:
    with file_errors(ranks, "write", path):
        # Renaming onto a link would replace the link, and not its file.
        folder, name = os.path.split(target := os.path.realpath(path))
        if name.endswith(".npy"):
            raise OSError(f"it is a link to {name}, whose name says another format")
        if not os.path.exists(folder):
            raise OSError(f"the folder {folder} does not exist")
    ranks.require_same("the file's name", repr(name), WRITING)
    with ExitStack() as stack:
        draft: Draft | None = None
        offsets: list[int] = []
        with file_errors(ranks, "write", path):
            if ranks.rank() == 0:
                skeleton, offsets, text = lay_out(name, datasets, groups, attrs)
                remove_abandoned(folder)
                draft = stack.enter_context(Draft(target))
                os.ftruncate(draft.descriptor, skeleton.length)
        with file_errors(ranks, "write", xdmf_path(target)):
            if draft:
                sidecar = stack.enter_context(Draft(os.path.realpath(xdmf_path(target))))
                with writing(sidecar.path) as descriptor:
                    write_at(descriptor, text or b"", 0)
        firsts = from_first_rank(np.array(offsets, np.int64).tobytes(), ranks, WRITING)
        own_path = path_to_draft(draft, folder, path, ranks)
        write_boxes(own_path, path, datasets, np.frombuffer(firsts, np.int64).tolist(), ranks)
        with file_errors(ranks, "write", path):
            if draft:
                with writing(own_path) as descriptor:
                    for position, data in skeleton.writes:
                        write_at(descriptor, data, position)
                publish(draft, sidecar, has_xdmf=text is not None)
            # The draft's lock must be gone before any rank returns, and perhaps opens the file.
            stack.close()
    # An NFS client that opens the folder forgets what the name led to before.
    with suppress(OSError):
        os.scandir(folder).close()


def write_boxes(
    draft: str, path: str, datasets: Sequence[Dataset], offsets: Sequence[int], ranks: _native.Comm
) -> None:
    with ExitStack() as stack:
        with file_errors(ranks, "write", path):
            writer = BoxWriter(stack.enter_context(writing(draft)), path, ranks)
        for dataset, offset in zip(datasets, offsets, strict=True):
            writer.write(dataset, offset)
        with file_errors(ranks, "write", path):
            stack.close()


def publish(draft: Draft, sidecar: Draft, has_xdmf: bool) -> None:
    # Making a name can fail on a full disk, so both have theirs before either replaces its target.
    sidecar.give_name()
    draft.publish()
    if has_xdmf:
        sidecar.publish()
    else:
        # The old description no longer fits, and an empty one would crash ParaView.
        with suppress(FileNotFoundError):
            os.remove(sidecar.target)
