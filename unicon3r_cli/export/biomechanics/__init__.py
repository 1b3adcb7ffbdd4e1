"""Markers, joint angles, steps and jumps, and the files that hold them. docs/biomechanics.md defines each."""
