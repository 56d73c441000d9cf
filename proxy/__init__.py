"""Has everything that touches the outside: HTTP, settings, upstreams, SQL, Milvus and ONNX Runtime.

tenant    whoever holds a credential; nothing crosses tenants
caller    a request's tenant and user
exchange  one request and its complete answer
flight    one answer in the making, read by every identical request that arrives meanwhile

`pipeline/pipeline.py` is one request's path, and `services` builds the parts. docs/architecture.md maps the rest.
"""
