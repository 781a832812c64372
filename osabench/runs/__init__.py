"""A run's identity, directory and provenance."""
