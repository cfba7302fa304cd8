"""Regularizers, and the solver of the regularized linear subproblem."""
