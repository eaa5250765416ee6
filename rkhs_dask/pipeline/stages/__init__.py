"""One file for each stage, with its tasks and the function that workers run."""
