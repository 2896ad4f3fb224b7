"""What the agents learn: each task gives an initial model, gradients and a score."""
