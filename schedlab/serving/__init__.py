"""Serves HTTP on loopback, for `schedlab serve`, the live view and the real components."""
