"""`schedlab calibrate` measures the real control plane, and writes the result as an `apiserver.capacity` file."""
