"""The network architecture that is common to all recurrent models."""
