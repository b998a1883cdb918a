"""`schedlab learn`. A lesson is a folder with a text and an ordinary experiment. docs/lessons.md has the format."""
