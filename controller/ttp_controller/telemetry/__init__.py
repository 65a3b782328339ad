"""What INT reports and counters tell of the traffic."""
