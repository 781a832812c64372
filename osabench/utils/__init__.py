"""Errors, files, hashing and devices."""
