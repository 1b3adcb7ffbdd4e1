"""Random places to render, built from solids at their real sizes."""
