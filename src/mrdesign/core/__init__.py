"""Errors, preset look-up, atomic output, the cache and ONNX inference."""
