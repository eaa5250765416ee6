"""Recordings, enrolments and trials as checked tables, from files (`load`) or from Python (`memory`)."""
