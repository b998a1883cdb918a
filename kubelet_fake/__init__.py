"""Kubelets, one actor to a node. They run no containers, but keep the books and the timing of real ones."""
