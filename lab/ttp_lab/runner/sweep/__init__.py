"""Grids of simulations on Dask, with results kept on disk so that a sweep can resume."""
