"""The inside of a rollout."""
