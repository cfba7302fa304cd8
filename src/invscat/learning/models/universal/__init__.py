"""One network for every 2D rig: it knows the rig only through Gauss-Newton steps."""
