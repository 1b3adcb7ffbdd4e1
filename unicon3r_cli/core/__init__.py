"""Geometry, network layers, devices, errors, files and the records that the stages exchange."""
