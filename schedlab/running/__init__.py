"""Running an experiment, and what a run leaves behind."""
