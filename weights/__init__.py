"""The files that ship with unicon3r. Installed as `unicon3r_weights`."""
