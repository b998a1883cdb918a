"""Runs the real kube-scheduler and kube-controller-manager against the lab's API server."""
