"""Writes the ranks' boxes of a contiguous dataset, all at the same time and without h5py."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._communicator import Communicator, shared_errors
from .._errors import ArgumentError
from .._layout import Box, Layout
from .._redistribute import Redistribute
from .._shares import WRITING, Share, gathered
from . import file_errors
from .blocks import BLOCK_BYTES, Blocks, within
from .draft import write_at

# If a box has more than a few runs in the file that are shorter than this, the ranks trade their
# boxes for whole blocks of the file. Parallel file systems lock, and so favour, such large pieces.
LONG_RUN_BYTES = 1 << 20
FEW_RUNS = 16


class Dataset(NamedTuple):
    """An array of the file that is being saved."""

    name: str
    share: Share
    # The caller's layout has this many axes, which are the last ones. Records have 0.
    grid_axes: int
    # Every rank's start and count in the share's layout, as an array of shape (ranks, 2, axes).
    boxes: NDArray[np.int64]


def tiling_boxes(label: str, layout: Layout, ranks: _native.Comm) -> NDArray[np.int64]:
    """Returns all ranks' boxes, and raises unless they hold each point once. It is collective."""
    boxes, rank = gathered((layout.start, layout.count), ranks), ranks.rank()
    starts, ends = boxes[:, 0], boxes.sum(axis=1)
    do_meet = (np.maximum(starts, starts[rank]) < np.minimum(ends, ends[rank])).all(axis=1)
    with shared_errors(ranks, WRITING):
        if others := [other for other in np.flatnonzero(do_meet) if other != rank]:
            raise ArgumentError(f"ranks {rank} and {others[0]} both hold a part of {label}")
    if (held := boxes[:, 1].prod(axis=1).sum()) != (points := math.prod(layout.shape)):
        ranks.require_given("a save")
        raise ArgumentError(f"the ranks hold only {held} of the {points} points of {label}")
    return boxes


class BoxWriter(NamedTuple):
    """Writes into the draft that this rank has opened. Errors call the file `label`."""

    descriptor: int
    label: str
    ranks: _native.Comm

    def write(self, dataset: Dataset, offset: int) -> None:
        """Writes a dataset that begins at a byte of the file. The call is collective."""
        share, layout = dataset.share, dataset.share.layout
        item_bytes = math.prod(layout.shape) * share.dtype.itemsize
        is_scattered = has_short_runs(dataset)
        for number, item in enumerate(share.items):
            first = offset + number * item_bytes
            if is_scattered:
                self.trade_and_write(item, layout, first)
                continue
            box = Box(layout.start, layout.count)
            with file_errors(self.ranks, "write", self.label):
                for block in Blocks(box, BLOCK_BYTES // item.itemsize):
                    values = item[layout.interior][within(block, box).slices]
                    self.write_block(values, block, layout.shape, first)

    def trade_and_write(self, array: NDArray[Any], layout: Layout, offset: int) -> None:
        """In each round, every rank receives one contiguous block of the file and writes it."""
        ranks, shape, zeros = self.ranks, layout.shape, (0,) * len(layout.shape)
        even_bytes = -(-math.prod(shape) // ranks.size()) * array.itemsize
        limit = min(max(even_bytes, LONG_RUN_BYTES), BLOCK_BYTES) // array.itemsize
        blocks = Blocks(Box(zeros, shape), limit)
        rounds = -(-len(blocks) // ranks.size())
        with shared_errors(ranks, WRITING):
            source = layout._spec(array.dtype, "cpu").checked("the array", array, False).owner
            buffer = np.empty(math.prod(blocks[0].count), array.dtype)
        for number in range(ranks.rank() * rounds, (ranks.rank() + 1) * rounds):
            block = blocks[number] if number < len(blocks) else Box(zeros, zeros)
            values = buffer[: math.prod(block.count)].reshape(block.count)
            # A plan that runs once is not worth tuning, threads or shared memory.
            with Redistribute(
                layout,
                Layout(shape, *block),
                array.dtype,
                Communicator(ranks),
                device="cpu",
                method="p2p",
                effort="estimate",
                threads=1,
            ) as plan:
                plan(source, out=values)
            with file_errors(ranks, "write", self.label):
                if values.size:
                    self.write_block(values, block, shape, offset)

    def write_block(
        self, values: NDArray[Any], block: Box, shape: Sequence[int], offset: int
    ) -> None:
        """Makes one write for each run of a block that is contiguous in the file."""
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        split = max((axis for axis, n in enumerate(shape) if block.count[axis] != n), default=0)
        steps = [math.prod(shape[axis + 1 :]) * values.itemsize for axis in range(len(shape))]
        first = offset + sum(index * step for index, step in zip(block.start, steps, strict=True))
        run = block.count[split] * steps[split]
        for number, index in enumerate(np.ndindex(block.count[:split])):
            position = first + sum(i * step for i, step in zip(index, steps, strict=False))
            write_at(self.descriptor, data[number * run : (number + 1) * run], position)


def has_short_runs(dataset: Dataset) -> bool:
    """Tells whether some rank's box is scattered over the file. All ranks get the same answer."""
    counts = dataset.boxes[:, 1]
    # An axis starts new runs if a later axis is not whole.
    is_split = counts != dataset.share.layout.shape
    is_outer = np.cumsum(is_split[:, ::-1], axis=1)[:, ::-1] > is_split
    runs = counts.prod(axis=1, where=is_outer)
    run_bytes = counts.prod(axis=1, where=~is_outer) * dataset.share.dtype.itemsize
    return bool(((runs > FEW_RUNS) & (run_bytes > 0) & (run_bytes < LONG_RUN_BYTES)).any())
