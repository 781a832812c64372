"""Data sets: finding, decoding, caching and playing clips."""
