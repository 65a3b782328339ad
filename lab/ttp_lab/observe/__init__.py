"""The HTTP API of a running fabric: its queries and commands, its server and its client."""
