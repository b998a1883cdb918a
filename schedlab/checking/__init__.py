"""Checkers. They read the trace, keep their own history, and share no state with the components."""
