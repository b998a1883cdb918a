"""What the components share: Kubernetes objects, the API's messages, its client, and the trace events."""
