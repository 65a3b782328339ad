"""Runs a PyTorch program on the hosts of a live fabric, or on this machine."""
