"""From a path, a URL or an object to its tree. A file's kind is told by its content, never by its name."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from inspector.containers.archives import Members, archive_folder, tar_members, zip_members
from inspector.containers.compression import Unpacked, codec_of
from inspector.containers.described import read_described
from inspector.containers.files import DiskFile, File, MemoryFile
from inspector.containers.folders import Folder, Opener, disk_folder
from inspector.containers.objects import as_node
from inspector.containers.paths import current_root, is_inside
from inspector.containers.pickles.machine import is_pickle
from inspector.containers.tables import TextOptions, is_table, read_table, read_workbook
from inspector.containers.tfrecord.records import is_tfrecord
from inspector.containers.to_tree import to_plain
from inspector.containers.tree import Lazy, Node, Tree
from inspector.containers.urls import fetch, is_url, url_name
from inspector.core.errors import InspectorError, ReadError

HEAD_BYTES = 4096
_HDF5 = b"\x89HDF\r\n\x1a\n"
_WORKBOOK_PARTS = ("xl/workbook.xml", "xl/workbook.bin", "content.xml")


class Reader(NamedTuple):
    sign: bytes | Callable[[bytes], object]  # the file's first bytes, or a test of them
    function: str  # "module:function" in this package, imported on first use; it takes a File


READERS = [
    Reader(b"\x93NUMPY", "npy:read_npy"),
    Reader(b"MATLAB 7.3", "hdf5.matlab:read_matlab"),
    Reader(lambda head: head[124:128] in (b"\0\1IM", b"\1\0MI"), "matlab:read_matlab"),
    Reader(lambda head: any(head.startswith(_HDF5, at) for at in (0, 512, 1024, 2048)), "hdf5.groups:read_hdf5"),
    Reader(is_tfrecord, "tfrecord.examples:read_examples"),
    Reader(re.compile(rb'.{4}\0{4}\{\s*["}]', re.DOTALL).match, "safetensors:read_safetensors"),
    Reader(is_pickle, "pickles.pickle_files:read_pickle"),
]
# The names that mark a folder as one container, and the function that takes the Folder.
FOLDER_READERS = [((".zgroup", ".zarray", "zarr.json"), "zarr:read_zarr")]


def open_source(source: Any, text_options: TextOptions | None = None) -> Node:
    opener = partial(open_file, text_options=text_options)
    if is_url(source):
        if current_root():
            raise ReadError(f"{url_name(source)} is a URL, and only files in the served folder are opened. Upload it.")
        return opener(fetch(source, opener))
    if isinstance(source, bytes | bytearray):
        return opener(MemoryFile(bytes(source), source_name(source)))
    if _is_hdf5_on_disk(source):
        root: Any = _open_path(Path(source.file.filename), source.file.filename, opener, current_root())
        return reduce(getitem, filter(None, source.name.split("/")), root)
    if not isinstance(source, str | os.PathLike):
        return as_node(to_plain(source, source_name(source)))
    if not os.fspath(source):
        raise ReadError("The path is empty. Name a file or a folder.")
    return _open_path(Path(os.path.expanduser(source)), source_name(source), opener, current_root())  # noqa: PTH111


def source_name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return url_name(str(source)) if is_url(source) else str(os.fspath(source))
    return f"The {type(source).__name__} in memory"


def folder_around(node: Any) -> Folder | None:
    """Open the parent folder of a tree that was read from disk. Return None if there is none that may be read."""
    if not isinstance(node, Tree) or node.location is None:
        return None
    parent, root = node.location.parent, current_root()
    if parent == node.location or not is_inside(parent, root):
        return None
    try:
        folder = disk_folder(parent, str(parent), open_file, root)
    except InspectorError:  # a file can be readable in a folder that cannot be listed
        return None
    folder.location = parent
    return folder


def open_file(file: File | Folder, text_options: TextOptions | None = None) -> Node:
    if isinstance(file, Folder):
        function = next((function for marks, function in FOLDER_READERS if any(map(file.is_file, marks))), None)
        return _load(function)(file) if function else file
    head = file.head(HEAD_BYTES)
    if not head:
        raise ReadError(f"{file.name} is empty. Save it again, or wait until it has been written.")
    options = text_options or TextOptions()
    opener = partial(open_file, text_options=options)
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        return opener(archive_folder(tar_members(file), file.name, opener))
    for sign, function in READERS:
        if head.startswith(sign) if isinstance(sign, bytes) else sign(head):
            return _load(function)(file)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _open_zip(file, options, opener)
    if codec := codec_of(head):
        return opener(Unpacked(file, codec))
    if head.startswith(b"version https://git-lfs"):
        raise ReadError(f"{file.name} is a Git LFS pointer, not the data. Fetch the file with: git lfs pull")
    return _open_table(file, head, options)


def _is_hdf5_on_disk(source: Any) -> bool:
    """Tell whether `source` is a read-only h5py group, whose file can be reopened and read lazily."""
    h5py = sys.modules.get("h5py")
    if not (h5py and isinstance(source, h5py.Group) and source):
        return False
    return bool(source.file.mode == "r" and source.file.driver in ("sec2", "windows"))


def _open_table(file: File, head: bytes, options: TextOptions) -> Node:
    if isinstance(file, Unpacked):
        file.require_room_for_text()
    file.verify()
    if (described := read_described(file)) is not None:
        return described
    if is_table(head) or options.encoding:
        return read_table(file, options)
    raise ReadError(
        f"{file.name} is not a kind of file that can be read, or its start is damaged. Open an HDF5, NumPy, "
        "pickle, torch, safetensors, MATLAB, Parquet, Arrow, CSV, JSON or xlsx file, or a folder or archive of them."
    )


def _open_path(path: Path, name: str, opener: Opener, root: Path | None) -> Node:
    is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises on a name that is too long
    node = opener(disk_folder(path.absolute(), name, opener, root) if is_folder else DiskFile(path, name, root))
    if isinstance(node, Folder) and not node:
        raise ReadError(f"{name} is empty: it holds no files. Check the path.")
    if isinstance(node, Tree):
        node.location = Path(os.path.abspath(path))  # noqa: PTH100 - resolving would leave a cache of symbolic links
    return node


def _open_zip(file: File, options: TextOptions, opener: Opener) -> Node:
    members = zip_members(file)
    if any(part in members for part in _WORKBOOK_PARTS):
        described = read_described(file)
        return read_workbook(file, options) if described is None else described
    folder = archive_folder(members, file.name, opener)
    if folder.is_file("data.pkl") and folder.is_file("version") and "/" in next(iter(members)):
        return _load("pickles.pickle_files:read_torch_archive")(folder)
    if members and all(name.endswith(".npy") for name in members) and not _is_zipped_folder(members):
        arrays = {name.removesuffix(".npy"): partial(_open_member, opener, member) for name, member in members.items()}
        return Tree({name: Lazy(open_array) for name, open_array in arrays.items()}, "npz")
    return opener(folder)


def _is_zipped_folder(members: Members) -> bool:
    """Tell a zipped folder from an npz. Some npz keys have a slash, as in `infos/goal`, but hardly all."""
    return all("/" in name for name in members)


def _open_member(opener: Opener, member: Callable[[], File]) -> Node:
    return opener(member())


def _load(function: str) -> Callable[[Any], Node]:
    return resolve_name(f"{__package__}.{function}")
