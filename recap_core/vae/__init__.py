"""The Wan VAEs, run as streams: a few frames at a time, with the same result as a whole clip."""
