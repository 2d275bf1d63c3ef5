"""Sections by the methods of a first course, which cite no paper."""
