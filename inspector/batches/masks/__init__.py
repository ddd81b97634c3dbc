"""Masks: the attention that follows from one, and whether the user's own is right."""
