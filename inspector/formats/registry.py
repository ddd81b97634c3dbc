"""The producers, in the order in which they are tried. A new format is one module, and its name here."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from inspector.containers.tree import Tree
from inspector.loader.nodes import is_list
from inspector.loader.options import Options

GENERIC = "generic"  # home-made data, which no producer claims
_MODULES = (
    *("native.steps", "native.batches", "native.resaved", "native.closing_rows", "saved_buffer"),
    *("rlds", "tf_agents", "dopamine", "robomimic", "ogbench", "dreamer", "diffusion_policy"),
    *("sb3", "d3rlpy", "minari", "tianshou", "torchrl", "cpprb", "imitation", "mushroom", "reagent_checkpoint", "trax"),
    *("lerobot", "rllib", "reagent_table", "d4rl", "decision_transformer", "tensorforce", "aloha", "tokens"),
)


@cache
def producers() -> tuple[ModuleType, ...]:
    return tuple(import_module(f"{__package__}.{name}") for name in _MODULES)


def format_names() -> tuple[str, ...]:
    return (*dict.fromkeys(producer.NAME for producer in producers()), GENERIC)


def producer_of(node: Any, options: Options) -> ModuleType | None:
    """Find the first producer that recognises the node, among those that `format` allows."""
    test = "matches" if isinstance(node, Tree) else "matches_list" if is_list(node) and len(node) else ""
    candidates = (one for one in producers() if options.format in (None, one.NAME) and hasattr(one, test))
    for producer in candidates:
        # A producer that lists `fields` in its USES can recognise a node by the names that the user gave.
        if getattr(producer, test)(node, *[options] * ("fields" in getattr(producer, "USES", ()))):
            return producer
    return None
