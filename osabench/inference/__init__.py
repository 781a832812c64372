"""Optimised inference for trained networks."""
