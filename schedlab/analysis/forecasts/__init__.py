"""Works out what a fault that is in force will cause next. Nothing here changes the run."""
