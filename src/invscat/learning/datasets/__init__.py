"""Simulated scenes with their scattered fields, for training and benchmarks."""
