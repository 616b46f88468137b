"""The names of HDF5 files, and of the arrays in them."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from .._errors import ArgumentError, ArgumentTypeError

# This group holds what only the XDMF file needs.
XDMF_GROUP = ".xdmf"
HDF5_ENDING = r"(?i)\.(h5|hdf5|he5)"


def says_hdf5(path: str) -> bool:
    """Tells whether a name announces HDF5, as u.h5, u.h5.0001 and u.hdf5.tmp do."""
    return bool(re.search(HDF5_ENDING + r"(\.(\d+|tmp|temp|part|new|bak))*\Z", path))


def xdmf_path(path: str) -> str:
    return re.sub(HDF5_ENDING + r"\Z", "", path) + ".xdmf"


def checked_name(name: object) -> str:
    """Checks that HDF5 can hold a name, which it would cut short at a null character."""
    if not isinstance(name, str):
        raise ArgumentTypeError(f"a name must be text, not {name!r}")
    if not name or re.search("[\0\ud800-\udfff]", name):
        raise ArgumentError(f"HDF5 cannot hold the name {name!r}")
    return name


def require_distinct(names: Iterable[str]) -> None:
    """Checks that each name is a place for an array, and that no array is another's group."""
    places: dict[PurePosixPath, str] = {}
    for name in names:
        place = PurePosixPath(name.lstrip("/"))
        if os.path.basename(name) in ("", ".") or place.parts[0] == XDMF_GROUP:
            raise ArgumentError(f"an array cannot have the name {name!r}")
        if places.setdefault(place, name) != name:
            raise ArgumentError(f"{places[place]!r} and {name!r} name the same array")
    for place, name in places.items():
        if group := next((places[each] for each in place.parents if each in places), None):
            raise ArgumentError(f"{group!r} cannot be both an array and the group of {name!r}")
