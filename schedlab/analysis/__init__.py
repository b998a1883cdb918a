"""Making sense of a trace, for metrics, stories and pages."""
