"""`run --record` and `run --changed`: recording what each test depends on, and running only what a change reaches."""
