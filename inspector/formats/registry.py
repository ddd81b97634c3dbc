"""The producers, in the order in which they are tried. A new format is one module and one line in its package."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from inspector.containers.tree import Tree
from inspector.formats.gathering.leaves import is_list

GENERIC = "generic"  # the field mapper, which takes whatever no producer claims
_MODULES = """native.steps native.resaved rlds tf_agents dopamine robomimic ogbench dreamer diffusion_policy
saved_buffer sb3 d3rlpy minari tianshou torchrl cpprb imitation mushroom reagent_checkpoint trax lerobot rllib reagent_table d4rl
decision_transformer tensorforce"""


@cache
def producers() -> tuple[ModuleType, ...]:
    return tuple(import_module(f"{__package__}.{name}") for name in _MODULES.split())


def format_names() -> tuple[str, ...]:
    return (*dict.fromkeys(producer.NAME for producer in producers()), GENERIC)


def producer_of(node: Any, only: str | None = None) -> ModuleType | None:
    """The first producer that recognises the node, among those named `only`."""
    test = "matches" if isinstance(node, Tree) else "matches_list" if is_list(node) and len(node) else None
    if test is None:
        return None
    candidates = (producer for producer in producers() if only in (None, producer.NAME) and hasattr(producer, test))
    return next((producer for producer in candidates if getattr(producer, test)(node)), None)
