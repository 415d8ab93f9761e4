"""What users write and keep."""
