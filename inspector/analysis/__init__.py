"""Returns, statistics, labels, selection, transforms and comparison, for any Dataset."""
