"""What a model is fed: padded episodes, windows and transitions, and the check of the user's own batch.

A kind of batch (`kinds.py`) works out which step each cell holds (`cell_map.py`), and the sampler reads those steps.
"""
