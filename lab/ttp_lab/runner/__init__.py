"""Running scenarios on a target, alone or in grids, and writing their files."""
