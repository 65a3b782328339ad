"""The switches of the two live targets, behind one interface."""
