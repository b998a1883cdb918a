"""Many runs at once: `hunt` and `sweep`."""
