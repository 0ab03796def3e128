"""The deliberate encoder: what the agent was just doing."""
