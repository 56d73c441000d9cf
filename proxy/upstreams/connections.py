"""Keeps the connections to one host, through whichever proxy the environment names for it."""

import urllib.request
from functools import cached_property
from urllib.parse import urlsplit

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from proxy.settings import is_loopback

SOCKS_ERRORS = (ProxyError, ProxyConnectionError, ProxyTimeoutError)
CONNECTS_WITHIN = 10
# Many servers drop an idle connection after 5 s, and a POST cannot safely be sent again.
IDLE_FOR = 4


def proxy_for(url: str) -> str | None:
    """Return the proxy that `HTTPS_PROXY`, `HTTP_PROXY` or else `ALL_PROXY` names, unless `NO_PROXY` has the host."""
    parts, named = urlsplit(url), urllib.request.getproxies()
    if is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return None
    if not (proxy := named.get(parts.scheme) or named.get("all")):
        return None
    scheme, _, address = proxy.rpartition("://")
    # Desktop settings write `socks://` for SOCKS5.
    return f"{'socks5' if scheme == 'socks' else scheme or 'http'}://{address}"


class ConnectionPool:
    """Holds the HTTP session for one base URL."""

    def __init__(self, url: str, timeout: float) -> None:
        # It is looked up once. aiohttp's `trust_env` would do so for each request, and read ~/.netrc too.
        self.proxy = proxy_for(url)
        self.timeout = timeout
        self._is_socks = bool(self.proxy and self.proxy.startswith("socks"))

    @property
    def http_proxy(self) -> str | None:
        """Return the proxy to name in each request. A SOCKS proxy is the connector's business instead."""
        return None if self._is_socks else self.proxy

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        connector: aiohttp.TCPConnector
        if self.proxy and self._is_socks:
            # The proxy always resolves the host's name, which is what `socks5h` and `socks4a` ask for.
            url = self.proxy.replace("socks5h:", "socks5:", 1).replace("socks4a:", "socks4:", 1)
            connector = ProxyConnector.from_url(url, rdns=True, limit=0, keepalive_timeout=IDLE_FOR)
        else:
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_FOR)
        return aiohttp.ClientSession(
            connector=connector,
            # A shared cookie jar would carry one tenant's cookies to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECTS_WITHIN, sock_read=self.timeout),
        )
