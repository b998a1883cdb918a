"""The timeline: checked and turned into requests before a run, and played during it."""
