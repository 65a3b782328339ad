"""What an experiment is: its model, and how it is read from files and options and checked."""
