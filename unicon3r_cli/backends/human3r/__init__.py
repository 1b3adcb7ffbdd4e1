"""Human3R, the paper's backbone."""
