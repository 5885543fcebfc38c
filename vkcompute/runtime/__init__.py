"""Devices, arrays, kernels and sequences, over one small interface to each API."""
