"""Each edit is a function from one state of the assignments to the next."""
