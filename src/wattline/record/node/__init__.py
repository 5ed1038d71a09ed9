"""JavaScript stacks, from the constants that V8 publishes for debuggers."""
