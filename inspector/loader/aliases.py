"""What a field's name says about its role, in any letter case and spelling."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from inspector.loader.fields import CACHED_NAMES, levels, words
from inspector.loader.layout import END_ROLES, VALUE_ROLES

# A tier says how far a name is trusted: the lower tier wins. Names in tiers 0 to 2 are plain, and always apply.
LIKELY = 3  # the name applies unless the rows contradict it, or plain names already delimit the episodes
LOOSE = 4  # the name often means something else, so the rows must confirm it
DESCRIPTIVE = frozenset({"metadata", "meta", "config", "cfg", "__metadata__"})  # groups that never hold steps

# For each role, one string of spellings per tier. Spellings are singular and have no separators.
_SPELLINGS = {
    "observation": (
        "observation obs obse ob obsv observ",
        "state statefeature currentstate curstate currstate currentobs currentobservation oldstate oldobs curobs "
        "currobs",
        "s o",
        "image img pixel frame screen feature prompt message",
    ),
    "action": (
        "action act ac acs",
        "a actiontaken chosenaction selectedaction actionid actionindex actionidx jointaction",
        "",
        "move choice decision control u completion response reply",
    ),
    "reward": (
        "reward rew rwd",
        "r nextreward stepreward immediatereward instantreward",
        "rewardsignal rewardvalue rewardreceived receivedreward",
    ),
    "final_observation": (
        "finalobservation finalobs finalstate terminalobservation terminalobs",
        "",
        "",
        "lastobs lastobservation laststate",
    ),
    "terminated": (
        "terminated terminal termination term isterminal isterminated absorbing",
        "nextterminated nextterminal dw isterminalstate terminalstate",
    ),
    "truncated": (
        "truncated timeout truncation trunc istruncated istimeout timedout",
        "nexttruncated timelimittruncated infotimelimittruncated infostimelimittruncated",
    ),
    "done": (
        "done isdone episodedone episodeterminal doneflag donesfloat",
        "nextdone islast episodeend endofepisode episodeover gameover isover isend episodefinished episodeended "
        "episodeboundary trajend trajectoryend episodeendidx episodeendindex episodeendindice",
        "",
        "last ended isfinished donemask terminalmask",
        "d finished end",
    ),
    "not_done": ("notdone nondone", "", "", "continue", "discount alive"),
    "not_terminated": ("notterminal nonterminal notterminated notdonesnomax notdonenomax",),
    "first": (
        "first isfirst episodestart newepisode isstart isinit",
        "episodeoffset trajstart trajectorystart episodestartidx episodestartindex episodestartindice",
    ),
    "episode": (
        "episodeid episodeindex episodeidx epsid epid trajectoryid trajid mdpid",
        "episode episodenumber episodenum episodeno epidx trajectoryindex trajidx trajindex rolloutid epnum iepisode "
        "nepisode episodecount",
        "",
        "trajectory traj game gameid trial trialid demo demoid sessionid patient patientid subject subjectid "
        "participant participantid",
        "ep eps rollout run runid session seed",
    ),
    "step": (
        "stepinepisode stepinep epstep episodetimestep episodestep sequencenumber transitionnumber frameindex",
        "step timestep stepid stepindex stepidx stepnumber stepnum stepcount frameid",
        "t",
        "globalstep envstep totalstep",
        "time timestamp simtime walltime elapsed elapsedtime second index",
    ),
    "env": (
        "envid envindex envidx environmentid",
        "",
        "",
        "envnum workerid agentid actorid",
        "env worker agent rank actor process envseed",
    ),
    "mask": (
        "attentionmask validmask",
        "ispad ispadding paddingmask padmask keypaddingmask",
        "",
        "",
        "mask valid filled",
    ),
    "length": (
        "length episodelength eplength eplen episodelen trajlength trajlen trajectorylength seqlen pathlength",
        "len sequencelength seqlength",
    ),
}
_BEFORE_NEXT = ("next", "new", "successor", "n")
_AFTER_NEXT = ("next", "new", "prime", "p")
# Words that say how a field is kept, not what it is: `rew_buf`, `all_actions`, `state_memory`.
_PREFIXES = frozenset({"all", "batch", "buf", "buffer", "expert", "demo", "b", "mb"})
_SUFFIXES = frozenset(
    {"buf", "buff", "buffer", "memory", "mem", "batch", "data", "history", "hist", "t"}
    | {"list", "array", "arr", "seq", "vector", "vec", "tensor", "flag", "flags"}
)
# Words for a fact about a role: `obs_mean` describes the observation, while `obs_rgb` is a part of it.
_DESCRIBING_WORDS = (
    "mean std var min max dim shape size space scale norm rms count presence mask prob probability logprob logp log "
    "logit dist value val name type dict low high noise is id index idx next prev taken sum total source"
)
_KEEP_FINAL_S = frozenset({"obs", "acs", "s", "eps", "ns", "os"})


class Alias(NamedTuple):
    """The role that a name suggests, and how far the name is trusted."""

    role: str
    tier: int
    number: int | None = None  # the 3 of `obs_3`


@lru_cache(maxsize=CACHED_NAMES)
def alias(name: str) -> Alias | None:
    """Look up the role that this whole name suggests."""
    parts = list(words(re.sub(r"\s*\((?![0-9]+\))[^()]*\)\s*$", "", name)))  # "Reward (points)"
    if parts in (["terminal", "memory"], ["terminal", "1"]):  # tutorials and keras-rl store `done` under these
        return Alias("done", 0)
    if parts[-2:] in (["tp", "1"], ["t", "1"]) or name.endswith(("'", "_")):  # obs_tp1, s', state_
        affixed = _lookup(parts[:-2] if parts[-1:] == ["1"] else parts)
        if affixed and affixed.role == "observation":
            return Alias("next_observation", affixed.tier)
        if affixed and affixed.role in ("reward", *END_ROLES) and parts[-1] == "1":  # as Sutton and Barto index them
            return Alias(affixed.role, affixed.tier + 1)
    number = None
    while parts:
        if number is None and len(parts) > 1 and parts[-1].isdecimal() and len(parts[-1]) < 10:
            number = int(parts.pop())
            if len(parts) > 1 and parts[-1] in ("dim", "feat", "feature"):  # obs_dim_0
                parts.pop()
        if found := _lookup(parts):
            return found._replace(number=number)
        if parts[-1] not in _SUFFIXES and parts[0] not in _PREFIXES:
            break
        parts = parts[:-1] if parts[-1] in _SUFFIXES else parts[1:]
    return None


@lru_cache(maxsize=CACHED_NAMES)
def prefix_alias(name: str) -> tuple[str, Alias] | None:
    """Find the prefix that names a role: `observation` in `observation.state`, but all of `next.reward`."""
    split = levels(name)
    if (found := alias(split[0])) and found.role in (*VALUE_ROLES, "final_observation"):
        return split[0], found
    for end in range(min(3, len(split)), 0, -1):
        if (found := alias("_".join(split[:end]))) and (end == len(split) or found.role in VALUE_ROLES):
            return ".".join(split[:end]), found
    return None


def role_of(name: str) -> str | None:
    """Name the role that a field suggests, as a whole or as a part such as `obs_rgb`."""
    return found[1].role if (found := prefix_alias(name)) else part_role(name)


def tier_of(name: str) -> int:
    return found[1].tier if (found := prefix_alias(name)) else LOOSE


@lru_cache(maxsize=CACHED_NAMES)
def part_role(name: str) -> str | None:
    """Name the role that `next_obs_rgb` or `action_steer` is a part of."""
    parts = words(name)
    for count in (2, 1):
        found = _lookup(parts[:count]) if len(parts) > count and len("".join(parts[:count])) > 2 else None
        if found and found.role in VALUE_ROLES[:3] and found.tier < 2 and not has_describing_word(parts[count:]):
            return found.role
    return None


def qualified_sets(names: Iterable[str]) -> list[dict[str, str]]:
    """List {role: name} for each qualifier that an observation and an action share, as in train_obs and train_act."""
    pair, sets = {"observation", "action"}, dict[tuple[str, ...], dict[str, str]]()
    for name in names:
        if (whole := alias(name)) and whole.role in pair and whole.tier < 2:
            return []
        parts = words(name)
        for own, rest in [cut for n in (2, 1) for cut in ((parts[-n:], parts[:-n]), (parts[:n], parts[n:]))]:
            found = _lookup(own) if rest and len("".join(own)) > 2 and not has_describing_word(rest) else None
            if found and found.role in (*VALUE_ROLES, *END_ROLES) and found.tier < 2:
                sets.setdefault(rest, {})[found.role] = name
                break
    if any(len(pair & roles.keys()) == 1 for roles in sets.values()):  # beside obs_y, obs_x and action_x are parts
        return []
    return [roles for roles in sets.values() if roles.keys() >= pair]


def is_unnamed(name: str) -> bool:
    """Tell whether a name is only a position: `0` in a tuple, or NumPy's `arr_0`."""
    return name.removeprefix("arr_").isdecimal()


def has_describing_word(parts: Iterable[str]) -> bool:
    """Tell whether any word, such as `mean` or `prob`, makes the field a fact about a role and not a part of it."""
    return any(_singular(word) in _DESCRIBING_WORDS.split() for word in parts)


def family(name: str) -> str:
    """Replace numbers and UUIDs by #, so that siblings such as `episode_9` and `episode_10` compare equal."""
    return re.sub(r"(?:[0-9a-f]{8,}(?:-[0-9a-f]{4,})*|[0-9]+)", "#", name)


def _singular(word: str) -> str:
    return word if word in _KEEP_FINAL_S else re.sub("ies$", "y", word).removesuffix("s")


def _lookup(parts: Sequence[str]) -> Alias | None:
    word = "".join(parts)
    return _TABLE.get(word) or _TABLE.get(_singular(word)) or _TABLE.get("".join(map(_singular, parts)))


def _table() -> dict[str, Alias]:
    """Map every spelling to its role and tier, including the generated spellings of the next observation."""
    table: dict[str, Alias] = {}
    for tier, spellings in enumerate(_SPELLINGS["observation"]):
        for word in spellings.split():
            # One-letter affixes go only with short names: `ns`, `sp` and `nobs`, but not `no` or `op`.
            affixed = [affix + word for affix in _BEFORE_NEXT if len(affix) > 1 or word in ("s", "obs", "state")]
            affixed += [word + affix for affix in _AFTER_NEXT if len(affix) > 2 or word == "s"]
            table |= dict.fromkeys(affixed, Alias("next_observation", tier))
    for role, tiers in _SPELLINGS.items():
        table |= {word: Alias(role, tier) for tier, spellings in enumerate(tiers) for word in spellings.split()}
    return table


_TABLE = _table()
