"""What a shard believes about the cluster, kept as NumPy columns with a row for each node."""
