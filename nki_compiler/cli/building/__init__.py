"""From a case to a compiled program: finding the kernel in its file, binding its arguments and compiling it."""
