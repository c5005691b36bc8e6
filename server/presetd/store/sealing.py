"""Seals the values of secret variables, with a key that is outside the database."""

import asyncio
import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from presetd.contracts.store import Store
from presetd.errors import SealError

KEY_VARIABLE = "PRESETD_SEAL_KEY"
SHORTEST_KEY = 32
_NONCE_BYTES = 12


class Seal:
    """A value opens only for the run and the name that it was sealed for."""

    def __init__(self, key: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._cipher = AESGCM(hashlib.sha256(key).digest())
        self._key = key

    def digest(self, text: str) -> str:
        """A hash against which nobody without the key can try guesses."""
        return hmac.digest(hmac.digest(self._key, b"digest", "sha256"), text.encode(), "sha256").hex()

    def close(self, run_id: str, name: str, value: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value.encode(), f"{run_id} {name}".encode())

    def open(self, run_id: str, name: str, sealed: bytes) -> str:
        from cryptography.exceptions import InvalidTag

        nonce, content = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        try:
            return self._cipher.decrypt(nonce, content, f"{run_id} {name}".encode()).decode()
        except (InvalidTag, ValueError):
            raise SealError(
                f"The secret variable `{name}` can't be unsealed: this server's key is not the one that "
                f"sealed it. Give every server the same {KEY_VARIABLE}, or give the value again."
            ) from None


async def seal_of(store: Store, *, may_make_key: bool = False) -> Seal:
    """Raises SealError if this server has no usable key."""
    return await asyncio.to_thread(lambda: Seal(_key(store.seal_key_file, may_make_key)))


async def unseal(store: Store, run_id: str, names: set[str]) -> dict[str, str]:
    """Those secret variables of a run. Raises SealError if one can't be opened."""
    if not names:
        return {}
    seal, sealed = await seal_of(store), await store.read_sealed(run_id)
    return {name: seal.open(run_id, name, sealed.get(name, b"")) for name in sorted(names)}


def key_file_of(database: Path) -> Path:
    database = database.resolve()
    return database.with_name(f"{database.name}-seal-key")


def _key(file: Path | None, may_make: bool) -> bytes:
    key, source = os.fsencode(os.environ.get(KEY_VARIABLE, "")).strip(), KEY_VARIABLE
    if not key:
        if file is None:
            raise SealError(f"Secret variables need {KEY_VARIABLE} on PostgreSQL. Set it on every server.")
        try:
            if may_make and not file.exists():
                _make(file)
            key, source = file.read_bytes().strip(), file.name
        except OSError as error:
            why = f"Secret variables need {KEY_VARIABLE}, or the file {file.name}: {error.strerror}."
            raise SealError(why) from None
    if len(key) < SHORTEST_KEY:
        raise SealError(f"{source} needs {SHORTEST_KEY} characters or more: try `openssl rand -hex 32`.")
    return key


def _make(file: Path) -> None:
    """The file appears whole and with mode 0600. Of two servers that make one at once, the first wins."""
    with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".") as draft:
        draft.write(secrets.token_hex(32) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, file)
