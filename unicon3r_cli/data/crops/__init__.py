"""Rendered crops of dressed people, for training the person network."""
