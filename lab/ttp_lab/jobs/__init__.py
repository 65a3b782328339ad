"""Jobs: for each rank a graph of compute and communication, and the code that follows it on every target."""
