"""Rendered scenes, people and motion, and the readers of public data sets."""
