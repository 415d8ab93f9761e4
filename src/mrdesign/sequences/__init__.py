"""Imaging sequences: timing, simulation, metrics, surrogate, search and repair."""
