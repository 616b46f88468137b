"""What fft.py measures: the cases, the contenders, and the comparisons between them."""

from dataclasses import dataclass, field

from harness import OUT_OF_PLACE, PLACEMENTS, RANKS, Job

# gridloom in the layout of a setting's first peer, and in the layout that it chooses itself.
LIKE, OWN = "gridloom", "gridloom's own layout"
PRECISIONS = ["f64", "f32"]


def cube(kind: str, edge: int) -> str:
    return f"{kind}:{edge}x{edge}x{edge}"


SHAPES = [
    *(f"complex:{n}" for n in ["64x64x64", "128x128x128", "256x256x256", "4096x4096"]),
    *(f"real:{n}" for n in ["128x128x128", "192x192x192", "256x256x256", "200x150x90"]),
    *["complex:127x131x61", "real:1024x1024x16", "real:16x1024x1024"],
]
TABLE = [f"{shape}:{precision}" for precision in PRECISIONS for shape in SHAPES]
EDGES_AND_FIELDS = {
    "real": [(32, 12), (48, 2), (64, 9), (96, 3), (128, 2), (72, 12), (128, 3), (32, 3)],
    "complex": [(32, 2), (32, 9), (48, 8), (64, 2), (64, 12), (96, 3), (128, 2), (48, 3)],
}
INTERLEAVED = [
    f"{cube(kind, edge)}:{precision}:{fields}"
    for precision in PRECISIONS
    for kind, pairs in EDGES_AND_FIELDS.items()
    for edge, fields in sorted(pairs)
]
SMALL = [
    f"{cube(kind, edge)}:{precision}"
    for precision in PRECISIONS
    for kind in ("complex", "real")
    for edge in range(8, 65)
]
CUBES = ["complex:128x128x128:f64", "complex:256x256x256:f64"]
FOR_DTFFT = [
    f"{shape}:{precision}"
    for precision in PRECISIONS
    for shape in [cube("complex", 32), cube("complex", 128), cube("real", 192), "real:200x150x90"]
]


@dataclass
class Comparison:
    """One table: how many times as fast `ours` is as the fastest of the setting's peers."""

    name: str
    title: str
    ours: str = LIKE
    # The ways of using a library that count, of which the fastest does. Empty for all.
    ways: list[str] = field(default_factory=list)


@dataclass
class Setting:
    """One job. Its contenders are timed in turns, and all its comparisons use those times."""

    job: Job
    # The name of FFTW's wisdom. Settings whose ranks talk alike share it.
    wisdom: str
    peers: list[str]
    cases: list[str]
    comparisons: list[Comparison]
    placements: list[str] = field(default_factory=lambda: PLACEMENTS)
    grid: list[int] = field(default_factory=list)
    # A turn has enough runs to transform about this many points.
    points_in_a_turn: float = 1e7
    # Short cases take more turns, which evens out more of the machine's drift.
    turns_in_a_round: int = 1
    # Whether the cases are a range of cubes, which is shown by edge.
    is_sweep: bool = False


def by_placement(name: str, title: str) -> list[Comparison]:
    return [Comparison(f"{name}, {way}", f"{title}, {way}", ways=[way]) for way in PLACEMENTS]


ON_RANKS = f"{RANKS} MPI ranks of one thread"
ON_THREADS = f"One process of {RANKS} threads"
TRANSPOSED = "FFTW's transposed layout on both sides"
EACH_ITS_OWN = "each library in its own layout and better placement"
MPI_PEERS = ["FFTW-MPI", "dtFFT", "mpi4py-fft"]
TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo", "OMPI_MCA_osc": "pt2pt"}

SETTINGS = {
    "transposed": Setting(
        Job(),
        "ranks",
        ["FFTW-MPI"],
        TABLE,
        [
            *by_placement("transposed", f"{ON_RANKS}, {TRANSPOSED}"),
            Comparison(
                "transposed-own",
                f"{ON_RANKS}, {OWN} against FFTW's transposed one, each side's better placement",
                OWN,
            ),
        ],
    ),
    "interleaved": Setting(
        Job(),
        "ranks",
        ["FFTW-MPI"],
        INTERLEAVED,
        by_placement("interleaved", f"{ON_RANKS}, interleaved fields, {TRANSPOSED}"),
    ),
    "like-input": Setting(
        Job(),
        "ranks",
        ["FFTW-MPI transposed back", "FFTW-MPI untransposed"],
        TABLE,
        [
            Comparison(
                "like-input",
                f"{ON_RANKS}, the spectrum in the input's distribution and order on both sides, "
                "each side's better placement",
            )
        ],
    ),
    "threads": Setting(
        # Intel's OpenMP otherwise spins for 200 ms after a run, into the next contender's turn.
        Job(1, RANKS, {"KMP_BLOCKTIME": "20"}),
        "threads",
        ["MKL", "FFTW", "ducc0"],
        TABLE,
        [
            Comparison(
                "threads",
                f"{ON_THREADS}, dense arrays in NumPy's order on both sides, "
                "each side's better placement",
                ways=PLACEMENTS,
            ),
            Comparison(
                "threads-own",
                f"{ON_THREADS}, {OWN} against the peers' NumPy order with dense or spread rows, "
                "each side's better placement",
                OWN,
            ),
        ],
    ),
    "small": Setting(
        Job(),
        "small",
        ["FFTW-MPI"],
        SMALL,
        [Comparison("small", f"{ON_RANKS}, small cubes, {TRANSPOSED}, {OUT_OF_PLACE}")],
        placements=[OUT_OF_PLACE],
        points_in_a_turn=1e6,
        turns_in_a_round=3,
        is_sweep=True,
    ),
    "dtfft": Setting(
        Job(),
        "ranks",
        ["dtfft.h"],
        FOR_DTFFT,
        by_placement(
            "dtfft",
            f"{ON_RANKS}, gridloom's own interface against its dtfft.h with dtFFT's defaults, "
            "dtFFT's X and Z pencils on both sides",
        ),
        turns_in_a_round=4,
    ),
    "libraries": Setting(
        Job(),
        "ranks",
        MPI_PEERS,
        [*CUBES, "real:192x192x192:f64"],
        [Comparison("libraries", f"{ON_RANKS}, {EACH_ITS_OWN}", OWN)],
    ),
    "network": Setting(
        Job(variables=TCP | {"GRIDLOOM_RANKS_PER_NODE": "1"}),
        "network",
        MPI_PEERS,
        CUBES,
        [Comparison("network", f"{RANKS} ranks over loopback TCP, {EACH_ITS_OWN}", OWN)],
    ),
    "pencils": Setting(
        Job(4, variables={"OMPI_MCA_mpi_yield_when_idle": "1"}),
        "pencils",
        MPI_PEERS[1:],
        CUBES,
        [Comparison("pencils", f"4 ranks as 2×2 pencils, {EACH_ITS_OWN}", OWN)],
        grid=[2, 2],
    ),
}
