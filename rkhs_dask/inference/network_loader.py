"""Finding and reading the networks that systems name, and working out their input."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_hexdigest

from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.config.validation import validated
from rkhs_dask.errors import UserError
from rkhs_dask.extractors.fbank import NetworkInput
from rkhs_dask.extractors.network import Network
from rkhs_dask.inference.user_cache import cache_description
from rkhs_dask.networks.conventions import resolve_input_settings
from rkhs_dask.networks.interface import GraphInput, Interface
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.networks.source import find_network


class NetworkLoader:
    """Finds and reads each network once. Relative paths start at `directory`.

    What it learns from parsing and running a network is kept in the user's cache, by the file's content.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._read_file_cached, self._resolve_cached = cache(self._read_file), cache(self._resolve_settings)
        self.contents: dict[str | None, bytes] = {}
        """The networks that were read, by digest."""

    def compute_digest(self, name: str | None) -> str:
        """Return `sha256:` and the sum of the network `name`."""
        return self._read_file_cached(name)[1]

    def resolve_network(self, network: Network) -> Network:
        """Return `network` with its input settings filled in, and its file's digest instead of its name."""
        return self._resolve_cached(network, frozenset(network.model_fields_set))

    def resolve_design(self, design: SystemSpec) -> SystemSpec:
        """Return the design with `resolve_network` applied to each of its networks."""
        parts = {
            name: replace(part, extractor=self.resolve_network(part.extractor))
            for name, part in design.parts.items()
            if isinstance(part.extractor, Network)
        }
        return replace(design, parts=design.parts | parts)

    def _read_file(self, name: str | None) -> tuple[Path, str]:
        path = find_network(name, self._directory)
        content, digest = read_network_file(path)
        self.contents[digest] = content
        return path, digest

    def _resolve_settings(self, network: Network, given_keys: frozenset[str]) -> Network:
        path, digest = self._read_file_cached(network.network)
        open_runtime = cache(lambda: Runtime(self.contents[digest], optimise=False))
        try:
            inputs, output, metadata = cache_description(
                ["interface", digest], lambda: open_runtime().interface[:3]
            )
            interface = Interface([GraphInput(*fields) for fields in inputs], output, metadata)
            given = {key: getattr(network, key) for key in given_keys}
            settings = resolve_input_settings(interface, given, path) | {"network": digest}
            network = validated(type(network), settings, str(path))
            sizes = cache_description(
                ["output sizes", digest, network.only(NetworkInput)],
                lambda: _probe_output_sizes(network, open_runtime()),
            )
        except UserError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise UserError(f"{path} does not run as a speaker network: {error}") from None
        if sizes[0] != sizes[1]:
            raise UserError(f"{path} gives a value for each frame, and not one embedding for all")
        return network.replace(input_size=sizes[0])


def read_network_file(path: Path) -> tuple[bytes, str]:
    """Return the result of `read_network(path)`, and its digest.

    A file that equals that result is parsed only once. One with external data is parsed every time.
    """
    try:
        file_content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the network {path}: {error.strerror}") from None

    @cache
    def parse_file() -> tuple[bytes, str]:
        from rkhs_dask.networks.external_data import read_network  # onnx is slow to import

        content = read_network(path)
        return content, f"sha256:{hashlib.sha256(content).hexdigest()}"

    def compute_file_digest() -> str | None:
        content, digest = parse_file()
        return digest if content == file_content else None

    digest = cache_description(["digest", xxh3_128_hexdigest(file_content)], compute_file_digest)
    return (file_content, digest) if digest else parse_file()


def _probe_output_sizes(network: Network, runtime: Runtime) -> list[int]:
    """Return the size of the output of `runtime` for 2 s and for 1 s of noise."""
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 2 * network.sample_rate)).astype(np.float32)
    probes = noise[0], noise[1, : network.sample_rate]
    return [len(runtime.embed_window(network.whole_input(samples))) for samples in probes]
