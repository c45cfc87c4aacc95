"""What the course's lessons draw with, and the code that makes a lecturer's kit of them."""
