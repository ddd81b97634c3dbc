"""Observations, actions and extras are one array or nested dicts of arrays. These functions treat both alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

T = TypeVar("T")
U = TypeVar("U")

Nested: TypeAlias = T | dict[str, "Nested[T]"]


def leaves(value: Nested[T], name: str = "") -> Iterator[tuple[str, T]]:
    """Yield each array of a nested dict with its dotted name, such as `observation.camera`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from leaves(child, f"{name}.{key}" if name else key)
    else:
        yield name, value


def first_leaf(value: Nested[T]) -> T:
    return next(leaves(value))[1]


def map_leaves(function: Callable[[T], U], value: Nested[T]) -> Nested[U]:
    if isinstance(value, dict):
        return {key: map_leaves(function, child) for key, child in value.items()}
    return function(value)


def zip_leaves(function: Callable[[str, list[T]], U], values: Sequence[Nested[T]], name: str = "") -> Nested[U]:
    """Walk nested dicts that have the same keys, and replace each leaf with `function(dotted name, their leaves)`."""
    groups = [value for value in values if isinstance(value, dict)]
    if not groups:
        return function(name, [value for value in values if not isinstance(value, dict)])
    return {
        key: zip_leaves(function, [group[key] for group in groups], f"{name}.{key}" if name else key)
        for key in groups[0]
    }
