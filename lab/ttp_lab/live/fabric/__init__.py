"""A whole fabric: the process that owns it, and the handle that others have on it."""
