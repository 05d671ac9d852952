"""What users do with a model and data."""
