"""Running the user's files, to find a case's kernel and the values of its arguments."""
