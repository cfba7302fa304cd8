"""The protocol that measures the verdict, on fields from a solver that shares no code with `physics`."""
