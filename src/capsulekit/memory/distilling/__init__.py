"""From stored messages to memories, with no one choosing them: by a fitted layer, or by a chat model."""
