"""Find the columns that only their name identifies, such as advantages, values and timestamps."""

import math
import re

from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.nested import leaves

# The last part of a name, in lower case and without separators.
_NAMES = {
    "advantages": r"advantages?|advs?|gaes?|gaeadvantages?",
    "values": r"(state|critic|pred|predicted)?values?|vals?|vs?|vf|(v|vf|value)(preds?|predictions?|estimates?)",
    "returns": r"(mc|gae|lambda|discounted)?returns?|rets?|rtgs?|(returns?|rewards?)togo|discountedrewards?"
    r"|(v|vf|value)targets?|targetvalues?",
    "training rewards": r"(training|tokenlevel)rewards?",  # the latter are verl's, with its KL penalty
    "log-probabilities": r"(action|act|sample)?(logps?|logprobs?|logprobabilit(y|ies)|neglogp(acs)?)(actions?)?",
    "timestamps": r"(sim|wall|frame)?(time|times|timestamps?|stamp)(s|sec|ms|us|ns)?",
}
_AFFIXED = r"(b|mb|batch|all|old|norm|normali[sz]ed)?({})(buf|buffer|old)?"


def meaning(name: str) -> str | None:
    """Say what a column of this name holds: "advantages", "values", "next values", "returns" and so on."""
    last = re.sub(r"[^a-z]", "", re.split(r"[./]", name.lower())[-1]).removeprefix("next")
    found = next((what for what, pattern in _NAMES.items() if re.fullmatch(_AFFIXED.format(pattern), last)), None)
    return f"next {found}" if found and "next" in name.lower() else found


def extras(ds: Dataset) -> dict[str, Column]:
    """Give each extra by its dotted name."""
    return {name: column for key, extra in ds.extras.items() for name, column in leaves(extra, key)}


def find(ds: Dataset, what: str) -> tuple[str, Column] | None:
    """Find the first extra that has this `meaning` and one number per step, and give it with its name."""
    for name, column in extras(ds).items():
        if meaning(name) == what and column.dtype.kind in "iufM" and math.prod(column.row_shape) == 1:
            return name, column
    return None
