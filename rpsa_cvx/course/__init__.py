"""The course: its lessons, and the code that makes a lecturer's kit of them."""
