"""Errors, preset look-up, atomic output and the cache."""
