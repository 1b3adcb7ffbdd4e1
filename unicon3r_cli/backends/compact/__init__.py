"""Our own models, wired from the camera, the scene and the people."""
