"""A few uniform balls, which are cylinders in 2D and spheres in 3D, fitted to the data by their series."""
