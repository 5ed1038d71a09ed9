"""Java stacks, from the tables that HotSpot publishes for debuggers."""
