"""Figures of results, measurements, scenes and setups."""
