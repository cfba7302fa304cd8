"""From files and raw scans to a measurement: loading, calibration, port faults and noise estimation."""
