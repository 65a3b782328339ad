"""Traffic, faults and measurements on a fabric that is up."""
