"""From what users write to exact SymPy values. Text is parsed, never evaluated."""
