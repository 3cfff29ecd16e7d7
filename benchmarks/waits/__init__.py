"""What sleeping jobs cost, how late timers fire, and how a parent's cost grows."""
