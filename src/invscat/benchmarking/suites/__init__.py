"""Reproducing the papers' tables: simulation, training, reconstruction and scoring."""
