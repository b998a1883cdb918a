"""Defines the rows of the growth table that measure the steps of a timeline."""
