"""GenEISP (arXiv 2506.21349v1): a network estimates the induced currents, and physics does the rest."""
