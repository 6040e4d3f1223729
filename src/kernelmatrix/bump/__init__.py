"""Finding what a change of pins breaks, by running the suites on the old pins and on the new."""
