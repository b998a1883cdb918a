"""The built-in plugins, one to a file. They judge whole columns of nodes at once."""
