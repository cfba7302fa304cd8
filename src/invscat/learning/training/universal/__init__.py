"""The training of the universal model on its own iterates, over random rigs and scenes."""
