"""`schedlab explain`: asking the scheduler's own code where a pod would go, with no cluster running."""
