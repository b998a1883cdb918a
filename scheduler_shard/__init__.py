"""The scheduler. Begin with `shard.py`, whose main loop is the diagram in docs/architecture.md."""
