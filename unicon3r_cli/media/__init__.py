"""Videos, photos and frame folders as timestamped frames."""
