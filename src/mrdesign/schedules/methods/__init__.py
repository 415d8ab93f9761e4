"""One file for each learnable form of a schedule."""
