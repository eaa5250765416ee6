"""The model file: an SQLite database of one JSON description, named arrays, and the enrolled speakers.

SQLite makes every enrolment atomic, also between processes. Arrays are in NumPy's `.npy` format,
never pickled, and each is stored once, under the digest that checks it.
"""

import io
import json
import logging
import os
import sqlite3
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from xxhash import xxh3_128_hexdigest

from rkhs_dask.errors import ModelReplaced, UserError, suggestion
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.erasure import commit_and_erase, track_erasures
from rkhs_dask.storage.permissions import Access, derive_access

FORMAT = 3
BLOCK_ROWS = 256
"""Arrays are stored in blocks of so many rows, so that those with a common beginning share it."""
PIECE_BYTES = 64 << 20
"""Blocks are cut into pieces of at most this size. SQLite takes no value of more than 10⁹ bytes."""
_APPLICATION = int.from_bytes(b"RKHS")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE description (content BLOB, digest TEXT);
CREATE TABLE arrays (content BLOB, digest TEXT PRIMARY KEY);
CREATE TABLE speakers (content BLOB, digest TEXT, name TEXT PRIMARY KEY);
"""

_path_locks = WeakValueDictionary[str, Any]()
_path_locks_guard = threading.Lock()

log = logging.getLogger("rkhs_dask")


def write_model(
    path: Path,
    description: dict[str, Any],
    groups: Mapping[str, Arrays],
    speakers: Mapping[str, Arrays] | None = None,
    sources: Iterable[object] = (),
) -> None:
    """Write a new model file atomically, from its description, its groups of arrays and any speakers.

    The file is no more readable than `sources`, the recordings that it is derived from (see `derive_access`).
    """
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _create_draft(draft, path, derive_access(sources, path))
        with _database(draft, "rw", path) as database:
            database.execute("PRAGMA journal_mode = MEMORY")  # a failed draft is deleted, not recovered
            database.executescript(_SCHEMA)
            track_erasures(database, is_new_file=True)
            digests = {
                group: {name: _insert(database, array) for name, array in arrays.items()}
                for group, arrays in groups.items()
            }
            text = json.dumps(description | {"arrays": digests})
            database.execute("INSERT INTO description VALUES (?, ?)", _sealed(text.encode()))
        ModelFile(draft).add(speakers or {}, replace=False)
        check_free(path)
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _create_draft(draft: Path, path: Path, access: Access) -> None:
    try:
        access.create_file(draft).close()
    except OSError as error:
        raise UserError(f"cannot write the model {path}: {error.strerror}") from None


def _insert(database: sqlite3.Connection, array: np.ndarray) -> list[str]:
    """Store an array, and return the digests of its pieces."""
    digests, rows = [], BLOCK_ROWS if array[:1].nbytes > 4096 else len(array) + 1
    for start in range(0, max(len(array), 1), rows):
        content = io.BytesIO()
        np.save(content, array[start : start + rows], allow_pickle=False)
        content.seek(0)
        while piece := content.read(PIECE_BYTES):
            database.execute("INSERT OR IGNORE INTO arrays VALUES (?, ?)", row := _sealed(piece))
            digests.append(row[1])
    return digests


def check_free(path: Path) -> None:
    """Raise if `path` exists, so that no model file is overwritten."""
    if os.path.lexists(path):
        raise UserError(
            f"{path} exists already, and may hold enrolled speakers; remove it or choose another name"
        )


def check_name(name: str) -> None:
    """Raise unless a speaker can have this name."""
    if not name.strip() or not name.isprintable():
        raise UserError(f"a speaker's name must be printable text, not {name!r}")


class ModelFile:
    """An existing model file: reads its description and arrays, and adds and removes speakers."""

    def __init__(self, path: Path) -> None:
        self.path, self._thread_state = path.absolute(), threading.local()
        if not path.is_file():
            raise UserError(f"{path}: there is no such model file; `rkhs-dask export` and `enroll` write one")
        with _database(self.path, "rw") as database:
            if database.execute("PRAGMA application_id").fetchall() != [(_APPLICATION,)]:
                raise UserError(f"{path} is not a model that `rkhs-dask export` wrote")
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise UserError(f"{path} was written by a newer rkhs-dask (format {found}); upgrade")
            rows = database.execute("SELECT content, digest FROM description").fetchall()
        self.description, self._identity = json.loads(self._content(rows)), rows[0][1]

    def is_replaced(self) -> bool:
        """Return whether the path now holds another model than the one that was opened."""
        with _database(self.path, "rw") as database:
            return self._differs(database)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Make this thread's reads in the block one transaction, so that they see one state of the file."""
        with self._transaction("DEFERRED") as self._thread_state.database:
            try:
                yield
            finally:
                self._thread_state.database = None

    def array(self, pieces: Sequence[str]) -> np.ndarray:
        """Read the array whose pieces have these digests."""
        query = "SELECT content, digest FROM arrays WHERE digest = ?"
        with io.BytesIO() as content:
            size, blocks = sum(content.write(self._content(self._rows(query, one))) for one in pieces), []
            content.seek(0)
            while content.tell() < size:
                blocks.append(np.load(content, allow_pickle=False))
        return np.concatenate(blocks) if blocks[1:] else blocks[0]

    def names(self) -> list[str]:
        """Return the names of the enrolled speakers, sorted."""
        return [name for (name,) in self._rows("SELECT name FROM speakers ORDER BY name")]

    def digests(self) -> dict[str, str]:
        """Return each speaker's digest by name. It changes when the speaker is enrolled anew."""
        return dict(self._rows("SELECT name, digest FROM speakers ORDER BY name"))

    def revision(self) -> str:
        """Return a text that changes whenever a speaker is added, enrolled anew or removed."""
        return str(self._rows("SELECT group_concat(name || char(10) || digest) FROM speakers")[0][0])

    def speakers(self, names: Sequence[str]) -> Iterator[Arrays]:
        """Read enrolled speakers' arrays. The file is locked for a batch at a time."""
        query = "SELECT content, digest FROM speakers WHERE name = ?"
        for start in range(0, len(names), BLOCK_ROWS):
            with self._transaction("DEFERRED") as database:
                batch = [
                    (one, database.execute(query, (one,)).fetchall())
                    for one in names[start : start + BLOCK_ROWS]
                ]
            for name, rows in batch:
                if not rows:
                    raise self._unknown(name)
                yield dict(np.load(io.BytesIO(self._content(rows)), allow_pickle=False))

    def add(self, speakers: Mapping[str, Arrays], replace: bool, sources: Iterable[object] = ()) -> None:
        """Store each speaker's arrays, or none. Raise if a name is taken, unless `replace` is set.

        The file first loses any permissions that `sources`, the speakers' recordings, do not have.
        """
        access = derive_access(sources if speakers else (), self.path)
        with self._transaction("IMMEDIATE") as database:
            for name in () if replace else speakers:
                if database.execute("SELECT 1 FROM speakers WHERE name = ?", (name,)).fetchall():
                    raise UserError(
                        f"{name!r} is enrolled in {self.path} already; use `replace=True` to enrol anew"
                    )
            self._restrict(access)
            self._prepare_write(database)
            # Without this index, listing the digests would read past every speaker's content.
            database.execute("CREATE INDEX IF NOT EXISTS digests ON speakers (name, digest)")
            for name, arrays in speakers.items():
                np.savez(content := io.BytesIO(), **arrays)  # type: ignore[arg-type]
                row = (*_sealed(content.getvalue()), name)
                database.execute("INSERT OR REPLACE INTO speakers VALUES (?, ?, ?)", row)
            commit_and_erase(database)

    def remove(self, name: str) -> None:
        """Delete an enrolled speaker, and erase their data from the file's bytes."""
        with self._transaction("IMMEDIATE") as database:
            self._prepare_write(database)
            found = database.execute("DELETE FROM speakers WHERE name = ?", (name,)).rowcount
            commit_and_erase(database)
        if not found:
            raise self._unknown(name)

    def _restrict(self, access: Access) -> None:
        if access.is_exceeded_by(self.path.stat()):
            try:
                access.restrict(self.path)
            except OSError as error:
                raise UserError(
                    f"{self.path} is readable by users who cannot read the recordings, and its permissions "
                    f"cannot be changed: {error.strerror}. Enroll into a copy that you own"
                ) from None
            mode = self.path.stat().st_mode & 0o777
            log.warning("%s now has mode %04o, to be no more readable than the recordings", self.path, mode)

    def _prepare_write(self, database: sqlite3.Connection) -> None:
        """Call this with the write lock held, before the first change."""
        status, journal = self.path.stat(), Path(f"{self.path.resolve()}-journal")
        if status.st_mode & 0o044 == 0o040:
            # SQLite gives a journal the file's mode, but not its group. It adopts an empty journal.
            with suppress(OSError):
                Access(0o770, status.st_gid).create_file(journal).close()
        database.execute("PRAGMA secure_delete = ON")
        track_erasures(database)
        database.execute(f"PRAGMA application_id = {_APPLICATION}")  # a write, so that the journal is deleted

    def _unknown(self, name: str) -> UserError:
        return UserError(f"nobody named {name!r} is enrolled in {self.path}{suggestion(name, self.names())}")

    def _rows(self, query: str, *values: str) -> list[Any]:
        with self._transaction("DEFERRED") as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        """Open a transaction, and check that the file still holds the model that was opened."""
        if database := getattr(self._thread_state, "database", None):
            yield database
            return
        # "ro" could not roll back an enrolment that was killed halfway; "rw" opens read-only files too.
        with _database(self.path, "rw") as database:
            database.execute(f"BEGIN {kind}")
            if self._differs(database):
                raise ModelReplaced(f"{self.path} was replaced by another model just now; try again")
            yield database

    def _differs(self, database: sqlite3.Connection) -> bool:
        return database.execute("SELECT digest FROM description").fetchall() != [(self._identity,)]

    def _content(self, rows: list[Any]) -> bytes:
        if len(rows) != 1 or not isinstance(rows[0][0], bytes) or _sealed(rows[0][0]) != rows[0]:
            raise UserError(f"{self.path} is damaged; copy or export it again")
        return rows[0][0]


def _sealed(content: bytes) -> tuple[bytes, str]:
    return content, xxh3_128_hexdigest(content)


@contextmanager
def _database(path: Path, mode: str, shown: Path | None = None) -> Iterator[sqlite3.Connection]:
    """Open the database for one transaction, and turn SQLite's errors into a UserError."""
    try:
        with (
            _get_path_lock(path),
            closing(_connect(f"{path.absolute().as_uri()}?mode={mode}")) as database,
            database,
        ):
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite quotes damaged text in its messages
        raise UserError(f"cannot use the model {shown or path}: {error}") from None


def _get_path_lock(path: Path) -> Any:
    """Return the lock that lets one thread at a time use `path`.

    SQLite locks the inode, but finds the journal by the path. If the file is replaced while one thread
    writes, another would otherwise roll that journal back into the new file.
    """
    with _path_locks_guard:
        return _path_locks.setdefault(os.path.realpath(path), threading.RLock())


def _connect(uri: str) -> sqlite3.Connection:
    """On a file system without locks, SQLite is told to lock with a folder beside the file."""
    database = sqlite3.connect(uri, uri=True, timeout=60)
    try:
        database.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        database.close()
        if not error.sqlite_errorname.startswith("SQLITE_IOERR"):
            raise
        return sqlite3.connect(f"{uri}&vfs=unix-dotfile", uri=True, timeout=60)
    return database
