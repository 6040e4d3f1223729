"""Reading measurements from the output of other programs, and checking the measurements of one run."""
