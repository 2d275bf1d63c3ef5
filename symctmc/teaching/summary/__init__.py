"""The summary that replaces the steps for a chain that is too large to display."""
