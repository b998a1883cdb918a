"""The extension points, and the code that runs plugins at them."""
