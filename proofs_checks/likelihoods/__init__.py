"""The likelihoods of regression models and of mechanisms, which ``symctmc verify --only likelihoods`` checks."""

from dataclasses import replace

from . import regression, signals

STATEMENTS = tuple(replace(statement, is_optional=True) for statement in (*regression.STATEMENTS, *signals.STATEMENTS))
