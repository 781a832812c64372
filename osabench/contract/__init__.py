"""The checks of `osabench check`."""
