"""The enrolled speakers of one recognizer, in a model file or in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from threading import Lock
from typing import NamedTuple, Protocol

from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.inference.gallery import Gallery
from rkhs_dask.inference.migration import migrate_speaker
from rkhs_dask.inference.system import System
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.model_file import ModelFile
from rkhs_dask.storage.permissions import Access, derive_access


class SpeakerStore(Protocol):
    """Speakers from `Recognizer.enroll`, by name. Every method is atomic, so threads may share a store."""

    def list_names(self) -> list[str]:
        """Return the speakers' names, sorted."""

    def load_gallery(self, names: Sequence[str] | None = None) -> Gallery:
        """Return the speakers `names`, or all. Raise `UserError` for an unknown name, or for none at all."""

    def add(self, speakers: Mapping[str, Arrays], replace: bool, sources: Iterable[object] = ()) -> None:
        """Store all `speakers` or none, from the recordings `sources`. An existing name needs `replace`."""

    def remove(self, name: str) -> None:
        """Delete the speaker `name`."""


class _CachedGallery(NamedTuple):
    revision: str | None
    rows_by_digest: dict[str, int]
    gallery: Gallery


class FileSpeakerStore(SpeakerStore):
    """The speakers of a model file. It sees the changes of other processes."""

    def __init__(self, file: ModelFile, systems: Sequence[System]) -> None:
        self.file, self._systems = file, systems
        self._cache = _CachedGallery(None, {}, Gallery([], {}))

    def list_names(self) -> list[str]:
        return self.file.names()

    def load_gallery(self, names: Sequence[str] | None = None) -> Gallery:
        with self.file.reading():
            if names is not None:
                return Gallery.stack(list(names), self._read_speakers(names))
            if (cache := self._cache).revision != (revision := self.file.revision()):
                cache = self._cache = self._update_cache(cache, revision)
        if not cache.gallery.names:
            raise UserError(f"nobody is enrolled in {self.file.path}")
        return cache.gallery

    def add(self, speakers: Mapping[str, Arrays], replace: bool, sources: Iterable[object] = ()) -> None:
        self.file.add(speakers, replace, sources)

    def remove(self, name: str) -> None:
        self.file.remove(name)

    def _update_cache(self, old: _CachedGallery, revision: str) -> _CachedGallery:
        """Read only the speakers that `old` lacks."""
        digests, old_rows = self.file.digests(), old.rows_by_digest
        new_speakers = self._read_speakers(
            [name for name, digest in digests.items() if digest not in old_rows]
        )
        speakers = (
            old.gallery.get_speaker(old_rows[digest]) if digest in old_rows else next(new_speakers)
            for digest in digests.values()
        )
        rows = {digest: row for row, digest in enumerate(digests.values())}
        return _CachedGallery(revision, rows, Gallery.stack(list(digests), speakers))

    def _read_speakers(self, names: Sequence[str]) -> Iterator[Arrays]:
        return (migrate_speaker(speaker, self._systems) for speaker in self.file.speakers(names))


class MemorySpeakerStore(SpeakerStore):
    """Speakers that are never written to disk."""

    def __init__(self) -> None:
        self._lock, self._speakers = Lock(), dict[str, Arrays]()
        self._access: dict[str, Access] = {}
        self._gallery: Gallery | None = None

    def list_names(self) -> list[str]:
        with self._lock:
            return sorted(self._speakers)

    def load_gallery(self, names: Sequence[str] | None = None) -> Gallery:
        with self._lock:
            if names is not None:
                return Gallery.from_mapping({name: self._get_speaker(name) for name in names})
            if not self._speakers:
                raise UserError("nobody is enrolled")
            if self._gallery is None:
                self._gallery = Gallery.from_mapping(dict(sorted(self._speakers.items())))
            return self._gallery

    def add(self, speakers: Mapping[str, Arrays], replace: bool, sources: Iterable[object] = ()) -> None:
        with self._lock:
            if not replace and (existing := speakers.keys() & self._speakers.keys()):
                raise UserError(f"{min(existing)!r} is enrolled already; pass `replace=True` to enroll anew")
            self._speakers.update(speakers)
            self._access |= dict.fromkeys(speakers, derive_access(sources))
            self._gallery = None

    def remove(self, name: str) -> None:
        with self._lock:
            self._get_speaker(name)
            del self._speakers[name], self._access[name]
            self._gallery = None

    def export(self) -> tuple[dict[str, Arrays], set[Access]]:
        """Return the speakers, and the permissions that their recordings had when they were enrolled."""
        with self._lock:
            return dict(self._speakers), set(self._access.values())

    def _get_speaker(self, name: str) -> Arrays:
        if name not in self._speakers:
            raise UserError(f"nobody named {name!r} is enrolled{suggestion(name, self._speakers)}")
        return self._speakers[name]
