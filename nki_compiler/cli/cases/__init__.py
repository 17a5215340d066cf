"""Cases, which describe what to compile. They come from the command line and from config files."""
