"""Seeded arguments for plans. All ranks draw the same numbers."""

import itertools
import math
from dataclasses import dataclass

from libraries import FAMILIES

# As the package and the variables name them.
BACKENDS = [
    ("MPI_DATATYPE", "mpi_dt"),
    ("MPI_P2P", "mpi_p2p"),
    ("MPI_A2A", "MPI_A2A"),
    ("MPI_P2P_PIPELINED", "mpi_p2p_pipe"),
    ("MPI_P2P_SCHEDULED", "mpi_p2p_sched"),
    ("MPI_P2P_FUSED", "mpi_p2p_fused"),
]


@dataclass
class Case:
    form: str
    family: str
    dims: list
    kinds: list | None
    precision: int
    executor: int
    switches: dict
    backend: tuple
    cartesian: list | None = None
    # Starts and counts: of all ranks, and of this one.
    boxes: list | None = None
    box: tuple | None = None


def some_grid(random, ranks, axes):
    divisors = [count for count in range(1, ranks + 1) if ranks % count == 0]
    grids = itertools.product(divisors, repeat=axes)
    return list(random.choice([grid for grid in grids if math.prod(grid) == ranks]))


def some_boxes(random, dims, ranks):
    """Even or uneven pencils or bricks, dealt out in any order."""
    is_even = random.random() < 0.5
    grid = some_grid(random, ranks, len(dims))
    ranges = []
    for axis, parts in enumerate(grid):
        points = dims[axis] = max(dims[axis], parts)
        even = [points * part // parts for part in range(1, parts)]
        cuts = [0, *(even if is_even else sorted(random.sample(range(1, points), parts - 1)))]
        ranges.append([(a, b - a) for a, b in itertools.pairwise([*cuts, points])])
    boxes = [tuple(map(list, zip(*box, strict=True))) for box in itertools.product(*ranges)]
    if random.random() < 0.5:
        random.shuffle(boxes)
    return boxes


def damage(random, boxes):
    """Moves or resizes a box, or all that share a face's plane."""
    which, axis = random.randrange(2), random.randrange(len(boxes[0][0]))
    chosen, step = random.choice(boxes), random.choice([-1, 1])
    layer = [box for box in boxes if box[0][axis] == chosen[0][axis]]
    for box in random.choice([[chosen], layer]):
        # An empty box makes dtFFT abort more often than not.
        box[which][axis] += 1 if which == 1 and box[1][axis] == 1 else step


def some_case(random, ranks, rank):
    form = random.choice(["default", "default", "cartesian", "boxes", "boxes", "boxes", "damaged"])
    axes, family = random.choice([2, 3, 3]), random.choice(FAMILIES)
    case = Case(
        form=form,
        family=family,
        dims=[random.randint(2, random.choice([ranks + 2, 18, 40])) for _ in range(axes)],
        kinds=[random.randint(3, 10) for _ in range(axes)] if family == "r2r" else None,
        precision=random.randrange(2),
        executor=random.randrange(2),
        switches={name: random.random() < 0.5 for name in ("z_slab", "y_slab", "fourier_reshape")},
        backend=random.choice([BACKENDS[0], random.choice(BACKENDS)]),
    )
    if form == "cartesian":
        case.cartesian = some_grid(random, ranks, random.randint(1, 2))
        if random.random() < 0.4:
            case.cartesian.insert(0, 1)
    elif form != "default":
        case.boxes = some_boxes(random, case.dims, ranks)
        if form == "damaged":
            damage(random, case.boxes)
        case.box = case.boxes[rank]
    return case
