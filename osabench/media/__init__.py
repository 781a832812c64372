"""Image and video files, read one frame at a time."""
