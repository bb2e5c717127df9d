"""Asks many kernels for their state at once."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from jk_cli.client.client import Client
from jk_cli.client.result import Record
from jk_cli.errors import AccessDenied, KernelClientError
from jk_cli.transport.base import Target

PROBES_AT_ONCE = 32


def probe_all(targets: Sequence[Target], seconds: float) -> list[Record]:
    def probe(target: Target) -> Record:
        try:
            with Client(target) as client:
                return client.status(timeout=seconds, probing=True)
        except AccessDenied as error:
            return Record(state="refused", alive=True, cause=str(error))
        except KernelClientError as error:
            return Record(state="unreachable", alive=False, cause=str(error))

    with ThreadPoolExecutor(PROBES_AT_ONCE) as pool:
        return list(pool.map(probe, targets))
