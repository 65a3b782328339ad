"""The built-in workloads. Each is a function from a Stage and its parameters to Flows."""
