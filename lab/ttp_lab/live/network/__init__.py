"""Mininet's nodes and the veths between them."""
