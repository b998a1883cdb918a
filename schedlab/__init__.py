"""A lab for the Kubernetes scheduler. The names in `__all__` are its public Python interface."""

__version__ = "0.1.0"

__all__ = ["__version__"]
