"""Finding devices without importing a framework, and dividing them among processes."""
