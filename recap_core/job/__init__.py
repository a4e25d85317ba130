"""From what a user asks for to what a rollout takes. Nodes, commands and sweeps all come this way."""
