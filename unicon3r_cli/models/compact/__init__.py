"""The default model: person detector, pose prior, scene head and odometry."""
