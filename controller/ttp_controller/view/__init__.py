"""The network view: what the controller knows. It sends nothing, and decides nothing."""
