"""The controller manager: one file to a controller."""
