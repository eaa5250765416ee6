"""From recordings to decisions in one process: the `Recognizer`, its model file and its speakers."""
