"""Voxels, local shape and surfaces. Arrays in, arrays out."""
