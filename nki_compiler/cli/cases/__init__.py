"""What to compile: cases, from the command line and from config files."""
