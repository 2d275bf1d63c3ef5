"""Estimators of rates."""
