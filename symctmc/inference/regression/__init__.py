"""Fits whose rates depend on covariates or periods, to states that may be censored or misclassified."""
