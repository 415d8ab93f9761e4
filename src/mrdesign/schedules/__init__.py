"""Acquisition schedules, learned together with the network that turns their scans into maps."""
