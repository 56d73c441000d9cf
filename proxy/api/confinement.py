"""Keeps a request to `/api` or `/mcp` within the data of the user that its verified token names.

A route is closed to such a request unless it is listed here, so a new route cannot show one user another's data.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cache_policies.ports import Clock
from graph_layer.model import Owner
from proxy.backends.sql.catalogue import Catalogue
from proxy.backends.sql.forgotten import SqlForgotten
from proxy.errors import RequestError

# Each of these routes acts on the one owner that `user_id`, `space` or the id in its path names.
READING = {
    "GET /api/archive",
    "GET /api/cache/entries",
    "GET /api/forgotten",
    "GET /api/graph",
    "GET /api/graph/stats",
    "GET /api/knowledge",
    "GET /api/memories",
    "GET /api/memories/{memory_id}",
    "GET /api/memories/{memory_id}/history",
    "GET /api/memories/{memory_id}/retention",
    "GET /api/memories/{memory_id}/ties",
    "GET /api/portrait",
    "POST /api/search",
}
CHANGING = {
    "DELETE /api/cache/entries",
    "DELETE /api/forgotten",
    "DELETE /api/forgotten/{forgotten_id}",
    "DELETE /api/memories",
    "DELETE /api/memories/{memory_id}",
    "POST /api/consolidate",
    "POST /api/documents",
    "POST /api/feedback",
    "POST /api/forgotten/{forgotten_id}/restore",
    "POST /api/memories",
    "PUT /api/memories/{memory_id}",
    "PUT /api/portrait",
}


def require_open(route: str) -> bool:
    """Refuse a route that spans the tenant's users. Return whether the route changes anything."""
    if route not in READING | CHANGING:
        message = "This route covers all of the tenant's users, and the token is one user's. Use a key from auth.keys."
        raise RequestError(403, "other_user", message, "Authorization")
    return route in CHANGING


def confined(fields: Mapping[str, Any], accepted: set[str], user: str, changes: bool) -> dict[str, Any]:
    """Return a request's fields with the token's user in place of any other. `accepted` are those that it may have."""
    if "space" in accepted and fields.get("space"):
        if changes:
            raise _read_only()
        return {name: value for name, value in fields.items() if name != "user_id"}
    return {**fields, "user_id": user} if "user_id" in accepted else dict(fields)


@dataclass(frozen=True)
class Owners:
    """Finds out whose item an id in a path is."""

    catalogue: Catalogue
    forgotten: SqlForgotten
    clock: Clock

    def require_own(self, ids: Mapping[str, str], user: Owner, changes: bool) -> None:
        """Refuse another user's item as one that does not exist. This reads the database."""
        found: tuple[Owner, object] | None = None
        if "memory_id" in ids:
            found = self.catalogue.find(user.tenant, ids["memory_id"])
        elif "forgotten_id" in ids:
            found = self.forgotten.find(user.tenant, ids["forgotten_id"], self.clock())
        else:
            return
        if not found or (found[0].kind == "user" and found[0].general != user):
            raise RequestError(404, "not_found", "id: there is no such memory", "id")
        if found[0].kind == "space" and changes:
            raise _read_only()


def _read_only() -> RequestError:
    return RequestError(403, "other_user", "space: one user's token may read a space, but not change it", "space")
