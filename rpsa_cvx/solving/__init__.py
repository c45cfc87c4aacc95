"""What a problem and a solver promise each other, and the functions that run them."""
