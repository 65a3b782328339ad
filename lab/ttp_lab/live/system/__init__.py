"""This machine: namespaces, processes, the state folder, and what a live target needs of it."""
