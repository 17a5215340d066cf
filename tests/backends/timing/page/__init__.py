"""The HTML profile, in Chromium. It is used as a reader would: by mouse and keys, on a file, at two window sizes."""
