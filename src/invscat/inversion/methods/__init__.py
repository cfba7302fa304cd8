"""The inversion methods, one to a module."""
