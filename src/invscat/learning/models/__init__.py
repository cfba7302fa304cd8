"""Trained networks, their files, and the physics update that follows them."""
