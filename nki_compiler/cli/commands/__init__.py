"""One file a command. Each defines `command`, whose function returns the exit status."""
