"""Links are followed here one hop at a time, because HDF5 would follow them to any file on the machine."""

import h5py

from inspector.containers.files import DiskFile
from inspector.containers.hdf5.place import Place
from inspector.containers.paths import safe_parts
from inspector.core.errors import ReadError

_MAX_HOPS = 16  # as in HDF5 itself


def follow(parent: Place, path: bytes) -> Place:
    """Resolve `path` from the group `parent`, following soft and external links."""
    place, hops = parent, 0
    pending = _steps(path)
    while pending:
        step = pending.pop()
        if step == b"/":
            place = Place(place.file, b"/")
            continue
        child, links = place.child(step), place.root().links
        if hops and not links.exists(child.path):
            raise ReadError(f"A link leads to {child.name}, which does not exist. Save the file again.")
        kind = links.get_info(child.path).type
        if kind == h5py.h5l.TYPE_HARD:
            place = child
            continue
        if (hops := hops + 1) > _MAX_HOPS:
            raise ReadError(f"{child.name} is a circular link. Save the file again without that link.")
        target = links.get_val(child.path)
        if kind == h5py.h5l.TYPE_EXTERNAL:
            place, target = Place(neighbour(child, target[0].decode()), b"/"), target[1]
        pending += _steps(target)
    return place


def neighbour(place: Place, relative: str) -> DiskFile:
    """Open a file in or below the folder of this HDF5 file."""
    parts, file = safe_parts(relative, place.name), place.file
    if file.temporary:  # the files beside a download or a temporary copy are not part of the dataset
        raise ReadError(
            f"{place.name} keeps its data in {relative!r}. Put both files in one folder, and open it there."
        )
    path = file.path.parent.joinpath(*parts)
    return DiskFile(path, root=file.root)


def _steps(path: bytes) -> list[bytes]:
    """Split a path into its names, last name first."""
    names = [name for name in path.split(b"/") if name not in (b"", b".")]
    return [*reversed(names), *([b"/"] if path.startswith(b"/") else [])]
