"""Reading and writing video files, a few frames at a time."""
