"""Rendered data and training. Nothing in the pipeline imports this."""
