"""The API server: the store, watches, admission and subresources."""
