"""BrainWeb, the built-in atlas and tissue tables."""
