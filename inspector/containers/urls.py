"""URLs, through fsspec. A file is downloaded whole, and a folder's files as they are asked for."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from inspector.containers.files import File, temporary_copy
from inspector.containers.folders import Folder, Once, Opener
from inspector.containers.limits import require_depth
from inspector.core.errors import MissingExtraError, ReadError

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_WEB = ("http://", "https://")
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*(<!--.*-->\s*)?<(!doctype html|html|head)\b", re.IGNORECASE | re.DOTALL)
_HEAD_BYTES = 4096
_UNSENDABLE = re.compile(r'[^!-~]|["<>]|%(?![0-9A-Fa-f]{2})')
_PATIENCE_SECONDS = 60  # without any data; a download that keeps going may take any time


def is_url(source: object) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def url_name(url: str) -> str:
    """Remove the password and the signed query that a URL may carry, since names end up in reports."""
    return re.sub(r"(?<=://)[^/]*@", "", re.split(r"[?#]", url)[0])


def fetch(url: str, opener: Opener) -> File | Folder:
    """Download a file, or list a folder. Raises ReadError for a web page."""
    import fsspec

    name, is_web = url_name(url), url.startswith(_WEB)
    with _fetching(name):
        system, path = fsspec.core.url_to_fs(_sendable(url), **_options(url))
        is_folder = _is_index(system, path) if is_web else system.isdir(path)
    if is_folder:
        return _folder(system, path, name, opener, 0)
    file = _download(system, path, name)
    if is_web and _HTML.match(file.head(_HEAD_BYTES)):  # by content, since some servers call every file text/html
        raise ReadError(
            f"{name} is a web page, not a data file. Use the address behind its Download or Raw button. "
            "If the page asks for a login, download the file first."
        )
    return file


def _sendable(url: str) -> str:
    """Escape only what a request cannot carry, such as a space. Any other change would void a signature."""
    if not url.startswith(_WEB):
        return url
    from yarl import URL

    scheme, authority, *_ = urlsplit(url)
    rest = _UNSENDABLE.sub(lambda found: quote(found[0], safe=""), url.removeprefix(f"{scheme}://{authority}"))
    return f"{scheme}://{URL(url).raw_authority}{rest}"


def _options(url: str) -> dict[str, Any]:
    if not url.startswith(_WEB):
        return {"use_listings_cache": False}
    import aiohttp

    timeout = aiohttp.ClientTimeout(sock_connect=_PATIENCE_SECONDS, sock_read=_PATIENCE_SECONDS)
    client = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
    # A block size of 0 streams the file, so that the server need not answer range requests.
    return {"client_kwargs": client, "encoded": True, "block_size": 0, "simple_links": False}


def _is_index(system: Any, url: str) -> bool:
    """Tell whether a URL is a page that links to folders or files below its own address, not just to other pages."""

    def is_page(address: str) -> bool:
        return bool(system.info(address).get("mimetype") == "text/html")

    if is_page(url):
        with suppress(FileNotFoundError):  # an ordinary page has no address that ends in a slash
            return any(e["type"] == "directory" or not is_page(e["name"]) for e in _entries(system, url).values())
    return False


def _entries(system: Any, path: str) -> dict[str, dict[str, Any]]:
    is_web, entries = path.startswith(_WEB), {}
    prefix = path.rstrip("/") + "/"
    for entry in system.ls(prefix if is_web else path, detail=True):
        name = entry["name"].removeprefix(prefix).rstrip("/")
        if is_web:
            name = "" if urlsplit(name).path != name else unquote(name)
        if name not in ("", ".", "..") and not re.search(r"[/\\]", name):
            entries[name] = entry | {"name": _sendable(entry["name"])}
    return entries


def _folder(system: Any, path: str, name: str, opener: Opener, depth: int) -> Folder:
    require_depth(depth, name)
    files: dict[str, Callable[[], File]] = {}
    folders: dict[str, Callable[[], Folder]] = {}
    with _fetching(name):
        for key, entry in _entries(system, path).items():
            shown = f"{name.rstrip('/')}/{key}"
            if entry["type"] == "directory":
                folders[key] = Once(partial(_folder, system, entry["name"], shown, opener, depth + 1))
            else:
                files[key] = Once(partial(_download, system, entry["name"], shown))
    return Folder(name, files, folders, opener)


def _download(system: Any, path: str, name: str) -> File:
    with _fetching(name), system.open(path, "rb") as stream:
        return temporary_copy(stream, name)


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(f"{name} needs a package that is not installed. {error}") from error
    except Exception as error:
        cause = error.__cause__ or error
        status = getattr(cause, "status", None)
        reason = f"the server answered {status}" if status else type(cause).__name__
        if isinstance(cause, OSError) and cause.strerror:
            reason = cause.strerror
        raise ReadError(f"{name} cannot be fetched ({reason}). Check the address, or download it first.") from error
