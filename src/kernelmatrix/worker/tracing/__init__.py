"""Recording what each test depends on, for `run --record`: the code that it runs, and what that code reads."""
