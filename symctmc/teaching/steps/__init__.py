"""What every derivation is built from: checked equations, their layout, and the notation of one chain."""
