"""The tensors that a model is fed: padded episodes, windows and transitions."""
