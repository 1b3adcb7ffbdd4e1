"""Pixels in, bodies out."""
