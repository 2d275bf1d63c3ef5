"""The forward-backward algorithm over the true states of panel data."""
