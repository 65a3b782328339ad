"""From the network view to a plan: the paths that leaves draw from, and the TTP links to place."""
