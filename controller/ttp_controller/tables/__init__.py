"""From the view and the plan to table entries, and from those to writes."""
