"""The report and the live view: one page design, with no outside files."""
