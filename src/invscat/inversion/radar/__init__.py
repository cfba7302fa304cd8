"""Radar imaging: echoes summed coherently along their paths, with no calibration and no field solve."""
