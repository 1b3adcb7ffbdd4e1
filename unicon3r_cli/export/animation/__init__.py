"""What animation needs beyond the result: steady hips, other skeletons, and the user's own character."""
