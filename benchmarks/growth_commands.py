"""Defines the rows of the growth table that measure the commands other than `run`."""
