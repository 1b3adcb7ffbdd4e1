"""Feature tracks, odometry and its adjustment, and the lens."""
