"""`schedlab verify` plays an experiment on the model and with the real components, and compares the two."""
