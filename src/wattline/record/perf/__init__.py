"""The kernel's perf_event interface."""
