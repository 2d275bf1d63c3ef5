"""Proofs for any number of states, typeset from their checked certificates."""
