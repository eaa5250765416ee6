"""One module for each command, which `cli.main` registers. A command's docstring is its help text."""
