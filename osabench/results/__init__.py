"""The result format, and statistics over results."""
