"""The rewards and returns-to-go that windows hold, worked out for an episode when a window first needs it."""

import numpy as np

from inspector.analysis.returns import sums_to_go
from inspector.batches.presets import WindowOptions
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, offsets_of

# A batch that needs more new episodes than this comes from training, which will soon need them all.
_FEW_EPISODES = 32


class WindowRewards:
    def __init__(self, ds: Dataset, options: WindowOptions) -> None:
        self.ds, self.options = ds, options
        self.column = ds.require_rewards("Computing returns-to-go")
        # Rows that are never written take no memory.
        self.rewards, self.to_go = np.zeros(ds.n_steps), np.zeros(ds.n_steps)
        self._left = np.zeros(ds.n_episodes)  # the return-to-go after each episode's last step
        self._known = np.zeros(ds.n_episodes, bool)
        self._all_known = False

    def prepare(self, episodes: Indices) -> None:
        """Compute the rewards and returns-to-go of these episodes, unless they are known already."""
        if self._all_known:
            return
        missing, offsets = np.unique(episodes[~self._known[episodes]]), self.ds.offsets
        if len(missing) > _FEW_EPISODES:
            self.rewards, self.to_go, self._left = self._compute(self.column[:], self.ds.lengths)
            self._all_known = True
            return
        for episode in missing:
            rows, one = slice(offsets[episode], offsets[episode + 1]), [episode]
            found = self._compute(self.column[rows], self.ds.lengths[one])
            self.rewards[rows], self.to_go[rows], self._left[one] = found
            self._known[episode] = True

    def after(self, rows: Indices, episodes: Indices) -> Array:
        """Return the return-to-go that remains after the step in each of these rows."""
        ends = self.ds.offsets[episodes + 1] - 1
        return np.where(rows == ends, self._left[episodes], self.to_go[np.minimum(rows + 1, ends)])

    def _compute(self, stored: Array, lengths: Indices) -> tuple[Array, Array, Array]:
        options, offsets, rewards = self.options, offsets_of(lengths), stored.astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            if options.delay_rewards:
                totals, rewards = np.add.reduceat(rewards, offsets[:-1]), np.zeros(len(rewards))
                rewards[offsets[1:] - 1] = totals
            if options.target_return is None:
                to_go = sums_to_go(rewards, lengths)
            else:  # the sum of past rewards is a sum-to-go of the reversed episode
                earlier = np.roll(rewards, 1)
                earlier[offsets[:-1]] = 0
                to_go = options.target_return - sums_to_go(earlier[::-1], lengths[::-1])[::-1]
            left = to_go[offsets[1:] - 1] - rewards[offsets[1:] - 1]
        return rewards, to_go, left
