"""The person network: from a view of somebody to their body."""
