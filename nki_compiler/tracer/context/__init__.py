"""The context of a trace: its recorder, the user's source locations and the environment variables."""
