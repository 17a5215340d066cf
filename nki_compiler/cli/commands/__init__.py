"""The subcommands, one per file. Each file defines `command`, whose function returns the exit status."""
