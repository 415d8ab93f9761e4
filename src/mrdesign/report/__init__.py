"""Figures and the HTML page, from result records."""
