"""What each kind of estimator is trained to minimise."""
