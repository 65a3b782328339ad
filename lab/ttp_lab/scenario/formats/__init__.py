"""Readers for the workload files of other simulators."""
