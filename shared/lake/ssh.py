"""Connections to an SFTP server: its host key, signing in, reuse, and errors."""

import errno
import logging
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from shared.errors import PermanentError, TransientError, UsageError
from shared.lake.ssh_keys import fingerprint_of, fingerprints_in, private_key_of
from shared.lake.store_settings import StoreSettings

_CONNECT_SECONDS, _READ_SECONDS = 15, 120
_IDLE_SECONDS = 60  # A firewall may drop an idle connection without a word.
_WINDOW_BYTES = 16 * 1024 * 1024

# It logs a traceback for each dropped connection, which we report ourselves.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class SftpConnections:
    """paramiko's client can't serve two threads, so each borrows a connection of its own."""

    def __init__(self, given: StoreSettings) -> None:
        self._given = given
        self._host = (given.parts.hostname, given.parts.port or 22)
        self._idle: list[tuple[float, Any]] = []
        self._taking = threading.Lock()
        self._connecting = threading.Lock()  # A server drops sign-ins that come in a crowd.

    def take(self) -> Any:
        with self._taking:
            for stale in [each for each in self._idle if not _is_fresh(*each)]:
                self._idle.remove(stale)
                _close(stale[1])
            if self._idle:
                return self._idle.pop()[1]
        with self._connecting:
            return self._connect()

    def give_back(self, client: Any) -> None:
        with self._taking:
            self._idle.append((time.monotonic(), client))

    @contextmanager
    def borrowed(self, action: str) -> Iterator[Any]:
        client = self.take()
        try:
            with self.errors(client, action):
                yield client
        finally:
            self.give_back(client)

    @contextmanager
    def errors(self, client: Any, action: str) -> Iterator[None]:
        cause = f"Can't {action} on {self._host[0]}"
        try:
            yield
        except UnicodeDecodeError as error:
            raise PermanentError(
                f"{cause}: the name {error.object!r} is not UTF-8. Rename it."
            ) from None
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
            if is_refusal(client, error):
                remedy = "Check its permissions, and that the server has disk space."
                raise PermanentError(f"{cause}: {_told(error)}. {remedy}") from error
            _close(client)
            raise TransientError(f"{cause}: the connection was lost ({_told(error)}).") from error

    def _connect(self) -> Any:
        setting, transport = self._given.setting, None
        try:
            key = private_key_of(self._given)
            transport = self._trusted_transport()
            self._sign_in(transport, key)
            client = paramiko.SFTPClient.from_transport(transport, _WINDOW_BYTES)
            client.sock.settimeout(_READ_SECONDS)
            transport = None
        except IncompatiblePeer as error:
            raise PermanentError(f"Can't connect to {self._host[0]}: {error}.") from error
        except (OSError, EOFError, paramiko.SSHException) as error:
            raise TransientError(
                f"Can't connect to {self._host[0]}:{self._host[1]}: {_told(error)}. "
                f"Check {setting}__URL and the network."
            ) from error
        finally:
            if transport:
                transport.close()
        return client

    def _trusted_transport(self) -> Any:
        """A server has a key of each of several types, and its owner may have given any of them."""
        trusted, setting = fingerprints_in(self._given.host_key), f"{self._given.setting}__HOST_KEY"
        offered: list[str] = []
        tried: list[str] = []
        while trusted or not offered:
            try:
                transport = self._handshake(tried)
            except (OSError, EOFError, paramiko.SSHException):
                if offered:
                    break
                raise
            offered.append(fingerprint_of(transport.get_remote_server_key().asbytes()))
            if offered[-1] in trusted:
                return transport
            tried.append(transport.host_key_type)
            transport.close()
        if not trusted:
            raise UsageError(
                f"{self._host[0]} has the host key {offered[0]}. Check that with the server's "
                f"owner, then set {setting} to it."
            )
        raise PermanentError(
            f"{self._host[0]} has the host key {offered[0]}, which is not in {setting}. Someone "
            "may be posing as the server, so no password or file was sent. If its owner confirms "
            "the new key, put that in the setting."
        )

    def _handshake(self, without_keys: Sequence[str]) -> Any:
        link = socket.create_connection(self._host, _CONNECT_SECONDS)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = paramiko.Transport(link, disabled_algorithms={"keys": list(without_keys)})
        options = transport.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)  # Faster.
        try:
            transport.start_client(timeout=_CONNECT_SECONDS)
            transport.get_remote_server_key()  # Only this tells that the handshake timed out.
        except BaseException:
            transport.close()
            raise
        return transport

    def _sign_in(self, transport: Any, key: Any) -> None:
        given = self._given
        user = given.username or unquote(given.parts.username or "")
        password = given.password or unquote(given.parts.password or "")
        if not (user and (key or password)):
            raise UsageError(
                f"Name the user in {given.setting}__URL, as sftp://USER@HOST/FOLDER, and set "
                f"{given.setting}__PASSWORD or {given.setting}__PRIVATE_KEY."
            )
        for method, secret in (
            (transport.auth_publickey, key),
            (transport.auth_password, password),
        ):
            if secret and not transport.is_authenticated():  # Some servers ask for both.
                try:
                    method(user, secret)
                except paramiko.AuthenticationException as error:
                    if "timeout" in str(error) or "shut down" in str(error):
                        raise
        if not transport.is_authenticated():
            raise PermanentError(
                f"{self._host[0]} refused to sign {user} in. Check the user's name, and "
                f"{given.setting}__{'PRIVATE_KEY' if key else 'PASSWORD'}."
            )


def is_refusal(client: Any, error: Exception) -> bool:
    """Whether the server responded with an error, rather than not at all."""
    if not isinstance(error, OSError) or isinstance(error, TimeoutError):
        return False
    return error.errno in (errno.ENOENT, errno.EACCES) or (not error.errno and _is_open(client))


def _is_fresh(since: float, client: Any) -> bool:
    return time.monotonic() - since < _IDLE_SECONDS and _is_open(client)


def _is_open(client: Any) -> bool:
    channel = client.sock
    return not (channel.closed or channel.eof_received) and channel.get_transport().is_active()


def _close(client: Any) -> None:
    client.sock.get_transport().close()


def _told(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
