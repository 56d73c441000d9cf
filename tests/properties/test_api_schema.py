"""Schemathesis on `/api`: whatever is sent, the reply is no server error, and is as `/openapi.json` describes it."""

import requests
import schemathesis
from hypothesis import given
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.properties import examples

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def filled(proxy):
    """Stores something of each kind. Gives values for the fields in which a made-up one would only be refused."""
    proxy.remember("My cat is called Miso.", "I moved to Tartu last week.")
    documents = proxy.add_documents(("Owls", "Owls hunt at night."))
    chat = proxy.chat("What is my cat called?", cache={"no-cache": True})
    proxy.consolidate()
    return {
        "memory_id": [*{each["kind"]: each["id"] for each in proxy.listed()}.values(), *documents],
        "entry_id": [chat.headers["X-Memo-Cache-Entry"]],
        "request_id": [chat.headers["X-Memo-Request-Id"]],
        "request": [{"model": "m"}],
    }


def try_out(operation, known, proxy, session):
    statuses = set()
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @examples(4, shrink=False)
    @given(cases, st.integers(0, 4))
    def check(case, choice):
        for fields in (case.path_parameters, case.body):
            for name in known.keys() & fields if isinstance(fields, dict) and choice < 4 else ():
                fields[name] = known[name][choice % len(known[name])]
        reply = case.call(base_url=proxy.url, session=session, headers={"Authorization": "Bearer key"})
        case.validate_response(reply, checks=CHECKS)
        statuses.add(reply.status_code)

    check()
    return statuses


def test_every_route_keeps_to_its_schema(proxy):
    schema = schemathesis.openapi.from_dict(proxy.http.get("/openapi.json").json()).include(path_regex="^/api/")
    known, statuses = filled(proxy), []
    with requests.Session() as session:
        session.trust_env = False
        for operation in (each.ok() for each in schema.get_all_operations()):
            statuses.append(try_out(operation, known, proxy, session))
            if operation.method.upper() == "DELETE":
                known = filled(proxy)
    assert sum(200 in each for each in statuses) > len(statuses) / 2
