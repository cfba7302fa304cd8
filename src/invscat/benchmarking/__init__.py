"""Scoring methods side by side on fixed test scenes."""
