"""Find people and follow them from frame to frame."""
