"""Reading what users write: text files, TOML tables and units, with errors that name the place."""
