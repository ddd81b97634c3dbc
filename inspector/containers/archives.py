"""Zip and tar archives as folders. Nothing is extracted under a member's own name."""

import struct
import tarfile
import zipfile
from collections.abc import Callable, Mapping
from functools import partial

from inspector.containers.compression import Unpacked, require_layers
from inspector.containers.files import File, FileSlice, wrap_errors
from inspector.containers.folders import Folder, Once, Opener, is_junk
from inspector.containers.limits import require_depth, require_entries, require_instructions
from inspector.containers.paths import safe_parts
from inspector.core.errors import ReadError

Members = dict[str, Callable[[], File]]

_ZIP_CODECS = {zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bz2", 93: "zstd"}
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 0x1
_TAR_ENTRY_COST = 300  # in pickle instructions


def zip_members(file: File) -> Members:
    file = _seekable(file)
    with wrap_errors(file, "a zip or npz archive"), file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
    require_entries(len(entries), file.name)
    if sum(entry.compress_size for entry in entries) > file.size:  # members that overlap multiply their bytes
        raise ReadError(f"{file.name} is damaged: its members are larger than the archive. Copy or save it again.")
    return {entry.filename: partial(_zip_member, file, entry) for entry in entries if entry.filename[-1:] != "/"}


def tar_members(file: File) -> Members:
    file = _seekable(file)
    members: Members = {}
    with wrap_errors(file, "a tar archive"), file.open() as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for number, entry in enumerate(archive):
            require_instructions(number * _TAR_ENTRY_COST, file.stored_bytes_read(stream), file.name)
            if entry.isreg() and not entry.issparse():
                members[entry.name] = partial(_member, file, entry.offset_data, entry.size, entry.name)
            elif entry.islnk() and entry.linkname in members:
                members[entry.name] = members[entry.linkname]
            elif not entry.isdir():
                members[entry.name] = partial(_refuse, f"{file.name}/{entry.name}", "is a link or a special file")
            require_entries(len(members), file.name)
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops silently at a bad header
            raise EOFError("the end-of-archive marker is missing")
    return members


def archive_folder(members: Members, name: str, opener: Opener) -> Folder:
    """Build a Folder of an archive's members. If all lie in one top folder, return that folder."""
    paths = {tuple(safe_parts(path, name)): member for path, member in members.items()}
    require_depth(max(map(len, paths), default=0), name)
    folder = _folder({path: member for path, member in paths.items() if path}, name, opener)
    while len(folder) == 1 and not folder.is_file(only := next(iter(folder))):
        folder = folder.folder(only)
    return folder


def _folder(paths: Mapping[tuple[str, ...], Callable[[], File]], name: str, opener: Opener) -> Folder:
    files: Members = {}
    below: dict[str, dict[tuple[str, ...], Callable[[], File]]] = {}
    for path, member in paths.items():
        if len(path) == 1:
            files[path[0]] = member
        elif not is_junk(path[0]):
            below.setdefault(path[0], {})[path[1:]] = member
    folders = {key: Once(partial(_folder, rest, f"{name}/{key}", opener)) for key, rest in below.items()}
    return Folder(name, files, folders, opener)


def _seekable(file: File) -> File:
    """Unpack a compressed archive to disk, because seeking among its members would be too slow."""
    return file.on_disk() if isinstance(file, Unpacked) else file


def _zip_member(file: File, entry: zipfile.ZipInfo) -> File:
    name = f"{file.name}/{entry.filename}"
    if entry.flag_bits & _ENCRYPTED:
        return _refuse(name, "is protected by a password")
    if entry.compress_type not in (zipfile.ZIP_STORED, *_ZIP_CODECS):
        return _refuse(name, f"uses unsupported zip compression {entry.compress_type}")
    with wrap_errors(file, "a zip or npz archive"):
        # The data follows the member's own header, whose extra field differs from the directory's.
        magic, *lengths = _LOCAL_HEADER.unpack(file.read_at(entry.header_offset, _LOCAL_HEADER.size))
        if magic != b"PK\3\4":
            raise ValueError(f"{entry.filename} is not where the zip's index says")
    part = _member(file, entry.header_offset + _LOCAL_HEADER.size + sum(lengths), entry.compress_size, entry.filename)
    if entry.compress_type == zipfile.ZIP_STORED:
        part.crc = entry.CRC or None  # torch.save can be told to write 0 instead
        return part
    part.layers -= 1  # the zip and its member's compression count as one layer
    return Unpacked(part, _ZIP_CODECS[entry.compress_type], entry.file_size, entry.CRC)


def _member(file: File, offset: int, size: int, name: str) -> FileSlice:
    part = FileSlice(file, offset, size, f"{file.name}/{name}")
    part.layers += 1
    require_layers(part)
    return part


def _refuse(name: str, reason: str) -> File:
    raise ReadError(f"{name} {reason}, so it cannot be read from the archive. Unpack it, and open the folder.")
