"""What a target measures, how that is scored, and the tables that it gives."""
