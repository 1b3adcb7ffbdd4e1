"""Gravity, floor, scale, the fused scene, and people's place in it."""
