"""The interfaces and values that plugins use."""
