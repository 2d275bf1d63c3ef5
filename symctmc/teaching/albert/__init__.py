"""Sections that follow Albert (1962), and the filter of Elliott and Moore."""
