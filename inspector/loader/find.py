"""Find where in a tree the steps are: at the root, in one subtree, or in many similar subtrees."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any, NamedTuple

from inspector.containers.folders import Folder, natural_key
from inspector.containers.objects import as_node
from inspector.core.assumption import Assumption
from inspector.core.display import did_you_mean, listed
from inspector.core.errors import InspectorError
from inspector.core.indices import evenly_spaced
from inspector.core.progress import track
from inspector.formats.registry import GENERIC, producer_of
from inspector.loader.aliases import family
from inspector.loader.errors import UnmappedError
from inspector.loader.nodes import by_position, is_list, kind_of
from inspector.loader.options import Options
from inspector.loader.structure import Rating, are_column_tuples, holds_step_records, is_column_tuple, rate

SPLITS = frozenset({"train", "training", "val", "valid", "validation", "dev", "test", "eval"})
_DEEPEST = 12  # a buffer in a checkpoint in a zipped folder lies about 6 deep
_FRUITLESS_VISITS = 5_000  # a folder of unrelated files, or a large model, is given up after this many nodes
_EACH_UP_TO = 64  # if more siblings than this have similar names, only a sample is searched
_NAMED_EPISODES = 4  # more subtrees than this are taken as named episodes, not as separate datasets

Path = tuple[str, ...]


class Place(NamedTuple):
    """A node that holds steps."""

    root: Any
    path: Path
    rating: Rating
    producer: ModuleType | None = None  # None for home-made data
    as_columns: bool = False  # whether the node is a tuple of whole fields, judging by its siblings
    source: str = ""  # the source's name, if several sources are loaded together

    @property
    def node(self) -> Any:
        node = descend(self.root, self.path)
        return by_position(node) if self.as_columns and is_list(node) else node

    @property
    def parent(self) -> Any:
        return descend(self.root, self.path[:-1]) if self.path else None

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.source, *self.path)))

    @property
    def format(self) -> str:
        return GENERIC if self.producer is None else self.producer.NAME


def locate(root: Any, options: Options, notes: list[str]) -> list[Place]:
    """Find the subtrees that together hold the dataset's steps."""
    if options.key is not None and (claim := _format_using_key(root, options)):
        return [claim]
    search, path = Search(root, options, notes), () if options.key is None else _path_of(root, options.key)
    places = search.find(path, descend(root, path))
    if places and places[0].rating > Rating.HINT:
        _join_or_ask(places, len(path), notes)
        return places
    if options.format not in (None, GENERIC):
        raise UnmappedError(f"`format` is {options.format}, but it is not laid out that way. Leave `format` out.")
    if search.errors and not places and isinstance(root, Folder) and len(search.errors) == len(root):
        raise search.errors[0]
    if len({family(place.name) for place in places}) == 1:
        return places
    while isinstance(node := descend(root, path), Mapping) and len(node) == 1:
        if not isinstance(node, Folder) and not isinstance(next(iter(node.values())), Mapping):
            break
        path = (*path, *node)
    return [Place(root, path, Rating.NOTHING)]


def passed_over(places: Sequence[Place]) -> dict[str, str]:
    """Map the path of each sibling of the places, or of their ancestors, to the reason why it is left out."""
    taken = {place.path[: end + 1] for place in places for end in range(len(place.path))}
    above = {place.path[:end] for place in (places[0], places[-1]) for end in range(len(place.path))}
    others = ((*path, name) for path in sorted(above) for name in _keys(descend(places[0].root, path)))
    return {"/".join(path): "It lies outside the steps." for path in others if path not in taken}


def descend(node: Any, path: Path) -> Any:
    for key in path:
        if isinstance(node, Mapping) and key not in node:
            raise UnmappedError(f"{'/'.join(path)} is missing, unlike in the other episodes. Choose some with `key`.")
        node = as_node(node[key] if isinstance(node, Mapping) else node[int(key)])
    return node


class Search:
    def __init__(self, root: Any, options: Options, notes: list[str]) -> None:
        self.root, self.options, self.notes = root, options, notes
        self.fruitless = 0
        self.errors: list[InspectorError] = []
        self.column_tuples: dict[tuple[Path, str, Path], bool] = {}

    def find(self, path: Path, node: Any) -> list[Place]:
        """List the best-rated places at or below this node."""
        options = self.options
        if options.format != GENERIC and (producer := producer_of(node, options)):
            return [Place(self.root, path, Rating.PRODUCER, producer)]
        is_generic = options.format in (None, GENERIC)
        as_columns = is_generic and is_column_tuple(node) and self._is_among_column_tuples(path)
        own = Rating.UNNAMED if as_columns else rate(node, options) if is_generic else Rating.NOTHING
        below, n_notes, fruitless = [], len(self.notes), self.fruitless
        if own < Rating.STEPS and len(path) < _DEEPEST and self.fruitless < _FRUITLESS_VISITS:
            below = self._below(path, node)
        self.fruitless += own < Rating.UNNAMED and _best(below) < Rating.UNNAMED
        if own > Rating.NOTHING and own >= _best(below):
            del self.notes[n_notes:]  # drop the notes about the children, which are not used
            self.fruitless = fruitless if own >= Rating.UNNAMED else self.fruitless  # or later episodes would be lost
            return [Place(self.root, path, own, None, as_columns)]
        return below

    def _is_among_column_tuples(self, path: Path) -> bool:
        """Tell whether this path and its like in siblings (`3/steps`, `4/steps`) are tuples of whole fields."""
        for at in range(len(path))[:-3:-1]:
            above, kin, inner = key = path[:at], family(path[at]), path[at + 1 :]
            if key not in self.column_tuples:
                parent, alike = descend(self.root, above), []
                for name in _keys(parent):
                    with suppress(InspectorError, LookupError, TypeError, ValueError):  # this sibling lacks the path
                        alike += [descend(parent, (name, *inner))] if family(name) == kin else []
                self.column_tuples[key] = are_column_tuples(list(filter(is_list, alike)), self.options)
            if self.column_tuples[key]:
                return True
        return False

    def _below(self, path: Path, node: Any) -> list[Place]:
        if kind_of(node) == "table" and not any(is_list(node[name]) for name in node):
            return [one for name in node for one in self._member(path, node, name)[0] if one.rating > Rating.HINT]
        if is_list(node) and len(node) > 0 and holds_step_records(node, self.options):
            return []
        families: dict[str, list[str]] = {}
        for name in _keys(node):
            families.setdefault("#" if is_list(node) else family(name), []).append(name)
        results = {name: result for names in families.values() for name, result in self._family(path, node, names)}
        best = _best([one for found, _ in results.values() for one in found[:1]])
        # If one file has a library's format, its numbered siblings with plain steps still belong to the dataset.
        kept = {name: own for name, (own, _) in results.items() if own and own[0].rating >= min(best, Rating.STEPS)}
        if best == Rating.PRODUCER:
            claimed = {family(name) for name, found in kept.items() if found[0].rating == best}
            kept = {name: found for name, found in kept.items() if family(name) in claimed or isinstance(node, Folder)}
        if best == Rating.HINT and len(families) > 1:  # a bare array beside others is one field, not the steps
            kept = {name: found for name, found in kept.items() if isinstance(found[0].node, Mapping)}
        if best >= Rating.UNNAMED:
            self._report_skipped_siblings(path, node, kept, {n: r[1] for n, r in results.items() if n not in kept})
        return [one for name in sorted(kept, key=natural_key) for one in kept[name]]

    def _family(self, path: Path, node: Any, names: list[str]) -> list[tuple[str, tuple[list[Place], Any]]]:
        if len(names) > _EACH_UP_TO:
            probes = [(names[at], self._member(path, node, names[at])) for at in evenly_spaced(len(names), 4)]
            forms = {tuple((one.path[len(path) + 1 :], *one[2:]) for one in found) for _, (found, _) in probes}
            if forms == {()}:
                return probes
            if len(forms) == 1 and len(form := forms.pop()) == 1 and form[0][2] is None:
                inner, like = form[0][0], probes[0][1][0][0]
                return [(name, ([like._replace(path=(*path, name, *inner))], None)) for name in names]
        members = track(names, "Looking for episodes") if len(names) > _EACH_UP_TO else names
        return [(name, self._member(path, node, name)) for name in members]

    def _member(self, path: Path, node: Any, name: str) -> tuple[list[Place], InspectorError | None]:
        if self.fruitless >= _FRUITLESS_VISITS and not isinstance(node, Folder):
            return [], None
        try:
            child = descend(node, (name,))
        except InspectorError as error:
            self.errors.append(error)
            return [], error
        return self.find((*path, name), child), None

    def _report_skipped_siblings(
        self, path: Path, node: Any, kept: Mapping[str, Any], rest: Mapping[str, InspectorError | None]
    ) -> None:
        """Report similarly named siblings that gave no steps: raise their read error, or note them as left out."""
        families = {family(name) for name in kept}
        suffixes = {PurePosixPath(name).suffix for name in kept} - {""} if isinstance(node, Folder) else set()
        alike = [name for name in rest if family(name) in families or PurePosixPath(name).suffix in suffixes]
        # Beside a numbered series, a differently named file is not part of the series, whatever its suffix.
        is_series = len(families) == 1 < len(kept)
        for name in alike:
            if (error := rest[name]) and (family(name) in families or not is_series):
                raise error
        if passed := ["/".join((*path, name)) for name in alike if rest[name] or _keys(descend(node, (name,)))]:
            self.notes.append(f"Left out, as no steps were recognised there: {listed(passed)}. Open one with `key`.")


def _path_of(root: Any, key: str) -> Path:
    """Resolve the option `key` to a path. It may be `a/b`, `a.b`, or a file's name without its suffix."""
    path: Path = ()
    rest = key.strip("/")
    while rest:
        names = _keys(descend(root, path))
        heads = [rest[: mark.start()] for mark in re.finditer(r"[./]|$", rest)][::-1]
        for spelling in (str, str.casefold, lambda name: PurePosixPath(name).stem.casefold()):
            known = {spelling(name): name for name in reversed(names)}
            if head := next((h for h in heads if (h if spelling is str else h.casefold()) in known), None):
                path, rest = (*path, known[head if spelling is str else head.casefold()]), rest[len(head) + 1 :]
                break
        else:
            where = f"{'/'.join(path)} has" if path else "there is"
            raise UnmappedError(f"`key` is {key!r}, but {where} no {rest!r}. {did_you_mean(rest, names, 'It holds')}")
    return path


def _format_using_key(root: Any, options: Options) -> Place | None:
    """Find a format that takes `key` as the name of a split, not as a path. Return None if there is none."""
    found = Search(root, replace(options, key=None), []).find((), root) if isinstance(root, Folder) else []
    place = (
        found[0] if len(found) == 1 else Place(root, (), Rating.PRODUCER, None if found else producer_of(root, options))
    )
    is_path = bool(place.path) and (options.key or "").strip("/").startswith(place.path[0])
    return place if "key" in getattr(place.producer, "USES", ()) and not is_path else None


def _join_or_ask(places: list[Place], depth: int, notes: list[str]) -> None:
    """Join differently named places with an assumption, or raise UnmappedError if they may be separate datasets."""
    first = places[0]
    if len({family(place.name) for place in places}) == 1:
        if len(places) == 1 and len(first.path) > depth and not isinstance(first.parent, Folder):
            notes.append(Assumption(f"The steps are read from {first.name}.", {"key": first.name}, confirms=True))
        return
    fork = fork_of(places)
    branches = list(dict.fromkeys(place.path[fork] for place in places))
    if isinstance(descend(first.root, first.path[:fork]), Folder):
        joins = len({PurePosixPath(branch).stem for branch in branches}) == len(branches)  # not one file in two formats
    else:
        alike = len(set(map(family, branches))) == 1 or {branch.lower() for branch in branches} <= SPLITS
        joins = alike or len(branches) > _NAMED_EPISODES
    keys = ["/".join((*first.path[:fork], branch)) for branch in branches]
    if not joins:
        message = f"It holds steps in several places: {listed(keys)}. Choose one with `key`."
        raise UnmappedError(message, [(f"Only {key}", {"key": key}) for key in keys])
    notes.append(Assumption(f"The steps of {listed(keys)} are joined.", {"key": keys[0]}))


def fork_of(places: Sequence[Place]) -> int:
    """Find the first level at which the places' paths differ."""
    levels = enumerate(zip(*(place.path for place in places), strict=False))
    return next((at for at, keys in levels if len(set(keys)) > 1), -1)


def _best(found: Sequence[Place]) -> Rating:
    return max((one.rating for one in found), default=Rating.NOTHING)


def _keys(node: Any) -> list[str]:
    return list(node) if isinstance(node, Mapping) else list(map(str, range(len(node)))) if is_list(node) else []
