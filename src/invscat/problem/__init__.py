"""The data model: grids, setups, materials, measurements and results. It does not import PyTorch."""
