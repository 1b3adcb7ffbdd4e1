"""Bodies in motion with the things that hold them up: captured, and synthesised."""
