"""Erasing removed and replaced speakers from the bytes of a model file.

`secure_delete` is not enough: page splits leave copies of a row, and earlier releases wrote without it.
`VACUUM` rebuilds the file from its live rows, but takes time in proportion to its size. Triggers therefore
record when it is due. They also fire for an earlier release, and their record outlasts a killed process.
"""

import sqlite3

_SCHEMA = (
    "CREATE TABLE erasure (is_pending INTEGER)",
    "INSERT INTO erasure VALUES (1)",
    "CREATE TRIGGER on_remove AFTER DELETE ON speakers BEGIN UPDATE erasure SET is_pending = 1; END",
    "CREATE TRIGGER on_replace BEFORE INSERT ON speakers "
    "WHEN EXISTS (SELECT 1 FROM speakers WHERE name = NEW.name) BEGIN UPDATE erasure SET is_pending = 1; END",
)


def track_erasures(database: sqlite3.Connection, is_new_file: bool = False) -> None:
    """Install the triggers if `database` lacks them. An erasure is then pending, unless `is_new_file`."""
    if not database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'erasure'").fetchall():
        for statement in _SCHEMA:
            database.execute(statement)
        database.execute("UPDATE erasure SET is_pending = ?", (not is_new_file,))


def commit_and_erase(database: sqlite3.Connection) -> None:
    """Commit the open write transaction, and then rebuild the file if an erasure is pending."""
    if database.execute("SELECT 1 FROM erasure WHERE is_pending").fetchall():
        database.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the lock and the journal until closed
        database.commit()
        database.execute("VACUUM")
        database.execute("UPDATE erasure SET is_pending = 0")
    database.commit()
