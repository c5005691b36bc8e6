"""What a child takes over from presetd's environment, and what a shell would have done for its command."""

import os
import re

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY")
# In any letter case, since programs differ in which they read.
_INHERITED = {
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *(*_PROXIES, "NO_PROXY", "NPM_CONFIG_NOPROXY", "NODE_USE_ENV_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "NPM_CONFIG_CAFILE", "DENO_CERT", "DENO_TLS_CA_STORE"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "GIT_SSL_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
}
_HOME = re.compile(r"^((?:-{0,2}[\w.-]+=)?)~(?=/|\Z)")


def child_environment(own: dict[str, str]) -> dict[str, str]:
    """An entry's `HTTPS_PROXY` also replaces an inherited `https_proxy`, which many programs would prefer."""
    wanted = _INHERITED - {name.upper() for name in own}
    return {name: value for name, value in os.environ.items() if name.upper() in wanted} | own


def proxy_secrets() -> list[str]:
    """A template for each inherited proxy whose URL holds a password."""
    return [f"${{{name}}}" for name, value in os.environ.items() if name.upper() in _PROXIES and "@" in value]


def with_home(word: str) -> str:
    """Expands the `~` of `~/notes` and of `--root=~/notes`."""
    return _HOME.sub(lambda match: match[1] + os.path.expanduser("~"), word)  # noqa: PTH111 (never raises)
