"""What lies between the cables and the nodes: shared buffers, PFC, credits and link-level retry.

A node that has any of them runs the loop in `nodes`, not the engine's own. Other runs never import this.
"""
