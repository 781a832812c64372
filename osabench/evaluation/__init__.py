"""Tracks, scores and latency of a segmenter."""
