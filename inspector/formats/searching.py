"""Where in a tree the steps are: at its root, in one subtree, or in many that are alike."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any, NamedTuple

from inspector.containers.folders import Folder, natural_key
from inspector.containers.objects import as_node
from inspector.core.display import did_you_mean, listed
from inspector.core.errors import InspectorError
from inspector.core.progress import track
from inspector.formats.gathering.leaves import by_position, is_list, kind_of, spread
from inspector.formats.generic.recognising import Rating, rate
from inspector.formats.generic.records import are_column_tuples, holds_step_records, is_column_tuple
from inspector.formats.registry import GENERIC, producer_of
from inspector.loader.errors import UnmappedError
from inspector.loader.options import Options

_DEEPEST = 12  # a buffer in a checkpoint in a zipped folder lies about 6 deep
_FRUITLESS_VISITS = 5_000  # a folder of unrelated files, or a large model, is given up after this many nodes
_EACH_UP_TO = 64  # among more siblings that are named alike, a few stand for all
_EQUAL_RECORDS = (
    "The records are equally long, and each is taken as an episode. If each is one step of several environments, set "
    "`axes` to step,env."
)

Path = tuple[str, ...]


class Found(NamedTuple):
    root: Any
    path: Path
    rating: Rating
    producer: ModuleType | None = None  # None for the generic mapper
    as_columns: bool = False  # a tuple whose items are whole fields, as its siblings show

    @property
    def node(self) -> Any:
        node = descend(self.root, self.path)
        return by_position(node) if self.as_columns and is_list(node) else node

    @property
    def parent(self) -> Any:
        return descend(self.root, self.path[:-1]) if self.path else None

    @property
    def name(self) -> str:
        return "/".join(self.path)


def descend(node: Any, path: Path) -> Any:
    for key in path:
        if isinstance(node, Mapping) and key not in node:
            raise UnmappedError(f"{'/'.join(path)} is missing, unlike in the other episodes. Choose some with `key`.")
        node = as_node(node[key] if isinstance(node, Mapping) else node[int(key)])
    return node


def path_of(root: Any, key: str) -> Path:
    """The keys that `a/b`, `a.b` or a file's name without its suffix stand for."""
    path: Path = ()
    rest = key.strip("/")
    while rest:
        node = descend(root, path)
        names = list(_keys(node))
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


def family(name: str) -> str:
    """What siblings such as `episode_9` and `episode_10`, or files named by a UUID, have in common."""
    return re.sub(r"(?:[0-9a-f]{8,}(?:-[0-9a-f]{4,})*|[0-9]+)", "#", name)


class Search:
    def __init__(self, root: Any, options: Options, notes: list[str]) -> None:
        self.root, self.options, self.notes = root, options, notes
        self.fruitless = 0
        self.errors: list[InspectorError] = []
        self.column_tuples: dict[tuple[Path, str, Path], bool] = {}

    def find(self, path: Path, node: Any) -> list[Found]:
        """The best places at or below this node, which are all of one rating."""
        options = self.options
        if options.format != GENERIC and (producer := producer_of(node, options.format)):
            return [Found(self.root, path, Rating.PRODUCER, producer)]
        is_generic = options.format in (None, GENERIC)
        as_columns = is_generic and is_column_tuple(node) and self._among_column_tuples(path)
        own = Rating.UNNAMED if as_columns else rate(node, options) if is_generic else Rating.NOTHING
        below, n_notes, fruitless = [], len(self.notes), self.fruitless
        if own < Rating.STEPS and len(path) < _DEEPEST and self.fruitless < _FRUITLESS_VISITS:
            below = self._below(path, node)
        self.fruitless += own < Rating.UNNAMED and _best(below) < Rating.UNNAMED
        if own > Rating.NOTHING and own >= _best(below):
            del self.notes[n_notes:]  # they tell of a reading that is not taken
            self.fruitless = fruitless if own >= Rating.UNNAMED else self.fruitless  # or later episodes would be lost
            return [Found(self.root, path, own, None, as_columns)]
        return below

    def _among_column_tuples(self, path: Path) -> bool:
        """Judged once for all that lie at the same place in siblings, such as `3` and `4`, or `3/steps`, `4/steps`."""
        for at in range(len(path))[:-3:-1]:
            above, kin, inner = key = path[:at], family(path[at]), path[at + 1 :]
            if key not in self.column_tuples:
                parent, alike = descend(self.root, above), []
                for name in _keys(parent):
                    with suppress(InspectorError, LookupError, TypeError, ValueError):  # it has no such place
                        alike += [descend(parent, (name, *inner))] if family(name) == kin else []
                self.column_tuples[key] = are_column_tuples(list(filter(is_list, alike)), self.options)
            if self.column_tuples[key]:
                return True
        return False

    def _below(self, path: Path, node: Any) -> list[Found]:
        if kind_of(node) == "table" and not any(is_list(node[name]) for name in node):
            return [one for name in node for one in self._member(path, node, name)[0] if one.rating > Rating.HINT]
        if are_steps := is_list(node) and len(node) > 0 and holds_step_records(node, self.options):
            return []
        families: dict[str, list[str]] = {}
        for name in _keys(node):
            families.setdefault("#" if is_list(node) else family(name), []).append(name)
        results = {name: result for names in families.values() for name, result in self._family(path, node, names)}
        best = _best([one for found, _ in results.values() for one in found[:1]])
        # Where one file is a producer's, plain steps in its numbered siblings still belong to the dataset.
        kept = {
            name: found for name, (found, _) in results.items() if found and found[0].rating >= min(best, Rating.STEPS)
        }
        if best == Rating.PRODUCER:
            claimed = {family(name) for name, found in kept.items() if found[0].rating == best}
            kept = {name: found for name, found in kept.items() if family(name) in claimed or isinstance(node, Folder)}
        if best == Rating.HINT and len(families) > 1:  # a bare array beside others is one field, not the steps
            kept = {name: found for name, found in kept.items() if isinstance(found[0].node, Mapping)}
        if are_steps is None and Rating.UNNAMED <= best < Rating.PRODUCER:
            self.notes.append(_EQUAL_RECORDS)
        if best >= Rating.UNNAMED:
            self._account_for_the_rest(path, node, kept, {n: r[1] for n, r in results.items() if n not in kept})
        return [one for name in sorted(kept, key=natural_key) for one in kept[name]]

    def _family(self, path: Path, node: Any, names: list[str]) -> list[tuple[str, tuple[list[Found], Any]]]:
        if len(names) > _EACH_UP_TO:
            probes = [(names[at], self._member(path, node, names[at])) for at in spread(len(names), 4)]
            forms = {tuple((one.path[len(path) + 1 :], *one[2:]) for one in found) for _, (found, _) in probes}
            if forms == {()}:
                return probes
            if len(forms) == 1 and len(form := forms.pop()) == 1 and form[0][2] is None:
                inner, like = form[0][0], probes[0][1][0][0]
                return [(name, ([like._replace(path=(*path, name, *inner))], None)) for name in names]
        members = track(names, "Looking for episodes") if len(names) > _EACH_UP_TO else names
        return [(name, self._member(path, node, name)) for name in members]

    def _member(self, path: Path, node: Any, name: str) -> tuple[list[Found], InspectorError | None]:
        if self.fruitless >= _FRUITLESS_VISITS and not isinstance(node, Folder):
            return [], None
        try:
            child = descend(node, (name,))
        except InspectorError as error:
            self.errors.append(error)
            return [], error
        return self.find((*path, name), child), None

    def _account_for_the_rest(
        self, path: Path, node: Any, kept: Mapping[str, Any], rest: Mapping[str, InspectorError | None]
    ) -> None:
        """A sibling that looks like the ones with steps is never passed over in silence."""
        families = {family(name) for name in kept}
        suffixes = {PurePosixPath(name).suffix for name in kept} - {""} if isinstance(node, Folder) else set()
        alike = [name for name in rest if family(name) in families or PurePosixPath(name).suffix in suffixes]
        # Beside a numbered series, a file of another name is no part of it, whatever its suffix.
        is_series = len(families) == 1 < len(kept)
        for name in alike:
            if (error := rest[name]) and (family(name) in families or not is_series):
                raise error
        if passed := ["/".join((*path, name)) for name in alike if rest[name] or _has_entries(descend(node, (name,)))]:
            self.notes.append(f"Left out, as no steps were recognised there: {listed(passed)}. Open one with `key`.")


def _best(found: Sequence[Found]) -> Rating:
    return max((one.rating for one in found), default=Rating.NOTHING)


def _keys(node: Any) -> Sequence[str]:
    if isinstance(node, Mapping):
        return list(node)
    return list(map(str, range(len(node)))) if is_list(node) else []


def _has_entries(node: Any) -> bool:
    return (isinstance(node, Mapping) or is_list(node)) and len(node) > 0
