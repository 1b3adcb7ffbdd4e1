"""From a picture of somebody to their body."""
