"""`--refine`: a second look at the whole clip, after the online pass."""
