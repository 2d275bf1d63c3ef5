"""Exercise sheets, their worked solutions, and variants of equal difficulty."""
