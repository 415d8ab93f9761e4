"""Hardware limits and Pulseq writing, for schedules and sequences alike."""
