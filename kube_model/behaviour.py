"""The annotations that say how a pod's containers behave, and which shard schedules it."""

RUN_FOR = "schedlab/run-for"
EXIT_CODE = "schedlab/exit-code"
STARTUP = "schedlab/startup"
SHUTDOWN = "schedlab/shutdown"
MEMORY_USAGE = "schedlab/memory-usage"
SHARD = "schedlab/shard"
