"""Evaluation of data and images: the verdict, the diagnosis of faults, resolution and error metrics."""
