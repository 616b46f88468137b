"""Stores the coordinates of a grid's points, in next to no space.

ParaView takes the last axis of a uniform grid for x. To show axis 0 as x, as the vectors and the
particles have it, the XDMF file must instead give the place of every point.
"""

import math
import zlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._layout import Box
from . import import_h5py
from .blocks import BLOCK_BYTES, Blocks

# A grid of n points gets chunks of about the square root of n times this many points.
CHUNK_SCALE = 30
# Faster levels of deflate leave up to ten times the bytes.
LEVEL = 6


def add_coordinates(
    file: Any, name: str, shape: tuple[int, ...], origin: NDArray[Any], spacing: NDArray[Any]
) -> Any:
    """Creates and returns a dataset with the coordinates of each point along its last axis."""
    h5py, whole = import_h5py(), Box((0,) * len(shape), shape)
    # A chunk of one coordinate equals all chunks beside it, so only a row of them along each axis
    # is compressed. This size balances that work against the writing of all chunks.
    points = min(math.sqrt(CHUNK_SCALE * math.prod(shape)), BLOCK_BYTES / 8)
    chunk = near_cube(shape, points)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((*chunk, 1))
    # One pass of deflate shrinks data 1,000-fold at best.
    properties.set_deflate(LEVEL)
    properties.set_deflate(LEVEL)
    dataset = file.create_dataset(name, (*shape, len(shape)), np.float64, dcpl=properties)

    @cache
    def compressed(axis: int, first: int) -> bytes:
        indices = first + np.indices(chunk, sparse=True)[axis]
        values = np.broadcast_to(origin[axis] + spacing[axis] * indices, chunk)
        return zlib.compress(zlib.compress(values.tobytes(), LEVEL), LEVEL)

    for block in Blocks(whole, 1, chunk):
        for axis, first in enumerate(block.start):
            dataset.id.write_direct_chunk((*block.start, axis), compressed(axis, first))
    return dataset


def near_cube(shape: tuple[int, ...], points: float) -> tuple[int, ...]:
    """Returns the edges of a box of about `points` points that fits into a shape."""
    edges = list(shape)
    while math.prod(edges) > points:
        longest = edges.index(max(edges))
        edges[longest] = -(-edges[longest] // 2)
    return tuple(edges)
