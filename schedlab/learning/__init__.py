"""`schedlab learn`. Each folder in `lessons` is one lesson: a text and an ordinary experiment."""
