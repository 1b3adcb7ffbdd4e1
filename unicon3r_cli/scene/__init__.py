"""From one picture to its depth, its up and its focal length."""
