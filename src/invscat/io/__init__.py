"""Readers and writers: the native HDF5 format, arrays, analysers' files, setups and the Fresnel data."""
