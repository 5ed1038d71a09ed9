"""Call stacks and symbols of compiled code."""
