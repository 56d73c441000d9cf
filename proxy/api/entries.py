"""Listing and deleting cache entries. Blobs are deleted with them, but have nothing to list."""

import json
from datetime import datetime
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from cache_policies.language import storable
from proxy.api.access import Cursor, Deleted, Limit, Listing, Proxy, Tenant, TenantRoute, moment
from proxy.errors import RequestError

router = APIRouter(prefix="/api/cache/entries", route_class=TenantRoute, tags=["cache"])


class EntryView(BaseModel):
    id: str
    user_id: str | None
    namespace: str
    model: str
    question: str
    answer: dict[str, Any]
    hits: int
    created_at: datetime
    expires_at: datetime


@router.get("")
def list_entries(
    proxy: Proxy,
    tenant: Tenant,
    namespace: str | None = None,
    user_id: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Listing[EntryView]:
    proxy.stages.cache.capacity.settle()
    page = proxy.entries.page(tenant, proxy.stages.clock(), limit, cursor, namespace=namespace, user=user_id)
    results = [
        EntryView(
            id=row.id,
            user_id=row.user,
            namespace=row.namespace,
            model=row.model,
            question=row.question,
            # A lone surrogate is replayed faithfully in a hit, but cannot be written as UTF-8 here.
            answer=json.loads(storable(json.dumps(json.loads(row.answer), ensure_ascii=False))),
            hits=row.uses,
            created_at=moment(row.stored_at),
            expires_at=moment(row.expires_at),
        )
        for row in page.rows
    ]
    return Listing(results=results, total=page.total, next=page.next)


@router.delete("")
def delete_entries(proxy: Proxy, tenant: Tenant, namespace: str | None = None, user_id: str | None = None) -> Deleted:
    stores = (proxy.entries, proxy.blobs.store)
    return Deleted(deleted=sum(store.delete(tenant, namespace=namespace, user=user_id) for store in stores))


@router.delete("/{entry_id}")
def delete_entry(entry_id: str, proxy: Proxy, tenant: Tenant) -> Deleted:
    if not (proxy.entries.delete(tenant, id=entry_id) or proxy.blobs.store.delete(tenant, key=entry_id)):
        raise RequestError(404, "not_found", "id: there is no such entry", "id")
    return Deleted(deleted=1)
