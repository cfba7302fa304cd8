"""Data sets, trained models and their training."""
