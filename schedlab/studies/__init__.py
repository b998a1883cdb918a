"""The commands `hunt`, `sweep` and `find` each run an experiment many times."""
