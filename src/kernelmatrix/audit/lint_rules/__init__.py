"""The lint rules, one in each file. A file has the name of the kind of finding that its rule gives."""
