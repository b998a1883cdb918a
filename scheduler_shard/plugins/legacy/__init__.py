"""Rules that a legacy Policy can name, but that Kubernetes has since removed. Each scores to 100, as plugins do."""
