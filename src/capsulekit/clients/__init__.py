"""The agent programs that capsulekit plugs into: one file for each, behind `Client`."""
