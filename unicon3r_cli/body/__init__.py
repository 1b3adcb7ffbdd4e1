"""The body model, and fitting it to landmarks."""
