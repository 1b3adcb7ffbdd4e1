"""The models that turn frames into evidence, and their downloads."""
