"""Judge any answer to any problem, with the problem's literal scorer."""
