"""Runs a script's ranks and records what they do. The command judges the recording: see docs/architecture.md."""
