"""Training sets, losses and the one training loop."""
