"""Conversion of an instrument's raw values to the scattered fields of ideal sources."""
