"""The Kubernetes REST API. It only translates: every request goes on to the API server actor."""
