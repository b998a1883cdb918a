"""Reading the files that people bring, and saying exactly where one is wrong."""
