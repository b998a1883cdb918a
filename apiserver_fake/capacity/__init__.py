"""An API server with a capacity. A request first needs a seat, and then a worker. Watch events need a worker too."""
