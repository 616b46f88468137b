"""The C functions of dtFFT's wheel and of gridloom, behind one class."""

import ctypes
import os
from ctypes import POINTER, byref, c_bool, c_int, c_int8, c_int32, c_size_t, c_uint8, c_void_p
from pathlib import Path

import dtfft
from mpi4py import MPI

FAMILIES = ["c2c", "r2c", "r2r"]
LAYOUTS = range(1, 7)
Triple = c_int32 * 3
GETTERS = {
    c_size_t: "element_size alloc_size alloc_bytes",
    c_bool: "z_slab_enabled y_slab_enabled",
    c_int: "executor precision backend reshape_backend",
}
AUX_GETTERS = [
    f"aux_{unit}{use}" for unit in ("size", "bytes") for use in ("", "_transpose", "_reshape")
]


class Pencil(ctypes.Structure):
    _fields_ = [
        ("dim", c_uint8),
        ("ndims", c_uint8),
        ("starts", Triple),
        ("counts", Triple),
        ("size", c_size_t),
    ]


class Ranks(ctypes.Structure):
    """What the inline functions of our header give the library."""

    _fields_ = [
        ("handle", c_size_t),
        ("ndims", c_int),
        ("dims", Triple),
        ("dims_create", c_void_p),
        ("finalized", c_void_p),
    ]


def integers(values):
    return None if values is None else (c_int32 * len(values))(*values)


def pencil_of(case):
    if case.box is None:
        return None
    starts, counts = case.box
    return byref(Pencil(0, len(starts), Triple(*starts), Triple(*counts), 0))


def address(array):
    return None if array is None else c_void_p(array.ctypes.data)


class Plan:
    """`code` is the result of creating it. Queries give their value, or else the error code."""

    def __init__(self, library, code, handle):
        self.library, self.code, self.handle = library, code, handle

    def call(self, name, *arguments):
        return getattr(self.library, f"dtfft_{name}")(self.handle, *arguments)

    def run(self, name, source, target, number, aux=None):
        return self.call(name, address(source), address(target), number, address(aux))

    def get(self, name, kind=c_size_t):
        value = kind()
        code = self.call(f"get_{name}", byref(value))
        return f"error {code}" if code else value.value

    def pencil(self, layout):
        pencil = Pencil()
        if code := self.call("get_pencil", layout, byref(pencil)):
            return f"error {code}"
        count = pencil.ndims
        return pencil.dim, pencil.starts[:count], pencil.counts[:count], pencil.size

    def facts(self):
        facts = {f"layout {layout}": self.pencil(layout) for layout in LAYOUTS}
        for kind, names in GETTERS.items():
            facts |= {name: self.get(name, kind) for name in names.split()}
        facts |= {name: self.get(name) for name in AUX_GETTERS}
        for name in ("dims", "grid_dims"):
            count, values = c_int8(), POINTER(c_int32)()
            facts[name] = self.call(f"get_{name}", byref(count), byref(values))
            facts[name] = facts[name] or values[: count.value]
        lists, size = [Triple() for _ in range(4)], c_size_t()
        code = self.call("get_local_sizes", *lists, byref(size))
        return facts | {"local_sizes": code or [*map(list, lists), size.value]}

    def destroy(self):
        assert self.library.dtfft_destroy(byref(self.handle)) == 0


class Dtfft:
    def __init__(self):
        self.library = ctypes.CDLL(Path(dtfft.__file__).parent / "lib64/libdtfft.so.3.2.0")

    def create(self, case, comm):
        # The binary form of a configuration depends on the build, so the package sets it.
        switches = {f"enable_{name}": is_on for name, is_on in case.switches.items()}
        backend = dtfft.Backend[case.backend[0]]
        config = dtfft.Config(backend=backend, reshape_backend=backend, **switches)
        dtfft.PlanC2C([2, 2], MPI.COMM_SELF, config=config).destroy()

        name, handle = f"dtfft_create_plan_{case.family}", c_void_p()
        extent = [pencil_of(case)] if case.box else [len(case.dims), integers(case.dims)]
        kinds = [integers(case.kinds)] if case.family == "r2r" else []
        create = getattr(self.library, f"{name}_pencil" if case.box else name)
        rest = (c_void_p(comm.handle), case.precision, 0, case.executor, byref(handle))
        return Plan(self.library, create(*extent, *kinds, *rest), handle)


class Gridloom:
    def __init__(self, path):
        self.library, mpi = ctypes.CDLL(path), ctypes.CDLL("libmpi.so.40")
        self.functions = [
            ctypes.cast(f, c_void_p) for f in (mpi.MPI_Dims_create, mpi.MPI_Finalized)
        ]

    def create(self, case, comm):
        variables = {
            f"DTFFT_ENABLE_{name.upper()}": str(int(is_on)) for name, is_on in case.switches.items()
        }
        variables |= dict.fromkeys(["DTFFT_BACKEND", "DTFFT_RESHAPE_BACKEND"], case.backend[1])
        os.environ.update(variables)
        grid, handle = case.cartesian or [], c_void_p()
        code = self.library.gridloom_dtfft_create_plan(
            FAMILIES.index(case.family),
            len(case.dims),
            integers(case.dims),
            pencil_of(case),
            integers(case.kinds),
            byref(Ranks(comm.handle, len(grid), Triple(*(grid + [1] * 3)[:3]), *self.functions)),
            case.precision,
            0,
            case.executor,
            byref(handle),
        )
        for name in variables:
            del os.environ[name]
        return Plan(self.library, code, handle)
