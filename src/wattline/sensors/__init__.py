"""Live sources of energy readings and machine facts."""
