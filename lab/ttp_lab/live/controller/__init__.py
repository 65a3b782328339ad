"""The controller's process, and how it is configured and reached."""
