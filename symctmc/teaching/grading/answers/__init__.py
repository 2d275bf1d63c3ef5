"""Parsing of the answers that students type, and their comparison with exact values."""
