"""The fast operators of RPSA. They work on indices and factors, and no oracle uses them."""
