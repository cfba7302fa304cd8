"""Linear algebra on tensors, independent of electromagnetics."""
