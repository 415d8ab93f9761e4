"""Heads as partial-volume tissue maps: BrainWeb, or the built-in atlas."""

from mrdesign.anatomy.head import Anatomy
from mrdesign.anatomy.sources import load_anatomy

__all__ = ["Anatomy", "load_anatomy"]
