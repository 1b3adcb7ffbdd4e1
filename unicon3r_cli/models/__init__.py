"""The networks that turn pixels into evidence, and their downloads."""
