"""Find a field by the name that a user gives it."""

import re
from collections.abc import Collection

from inspector.core.dataset import Dataset
from inspector.core.display import did_you_mean, listed
from inspector.core.errors import OptionError

_ROLES = {"obs": "observation", "observations": "observation", "actions": "action", "rewards": "reward"}


def matching_names(name: str, known: Collection[str]) -> list[str]:
    """List the known names that `name` may mean.

    That is the name itself, else its spelling in the source (`obs/wrist` for `observation.wrist`), else each name that
    ends in it (`infos.success` for `success`).
    """
    if name in known:
        return [name]
    if (extra := name.removeprefix("extras.")) != name and extra in known:
        return [extra]
    wanted = standard_name(name)
    spelled = [other for other in known if standard_name(other) == wanted]
    return spelled or [other for other in known if standard_name(other).endswith(f".{wanted}")]


def find_name(ds: Dataset, name: object, known: Collection[str], option: str, kind: str = "field") -> str:
    """Resolve `name` to exactly one known name, or raise an error that mentions `option` and lists the `kind`s."""
    if not isinstance(name, str):
        raise OptionError(f"`{option}` takes the name of a {kind} as text, not {name!r}.")
    found = matching_names(name, known)
    if len(found) == 1:
        return found[0]
    if found:
        raise OptionError(f"`{option}` names {name!r}, which may mean {listed(found)}. Give the full name.")
    if left_out := matching_names(name, ds.left_out):
        raise OptionError(f"`{option}` names {name!r}, which was left out. {ds.left_out[left_out[0]]}")
    hint = did_you_mean(name, known, f"Its {kind}s are") if known else "It has none."
    raise OptionError(f"`{option}` names {name!r}, which is no {kind} of this dataset. {hint}")


def standard_name(name: str) -> str:
    """Normalise a name for comparison: `obs/wrist` becomes `observation.wrist`."""
    first, *rest = re.split(r"[./]", name.strip("/"))
    return ".".join([_ROLES.get(first, first), *rest])
