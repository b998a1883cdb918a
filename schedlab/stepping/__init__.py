"""Steps through a run on sim, looks inside it, and forks it."""
