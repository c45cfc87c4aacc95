"""Judge any answer to a problem, against the oracle or a certified fast solve."""
