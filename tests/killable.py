"""Imported once by a fork server, so that each of the many proxies that a test kills starts quickly."""

import time

import uvicorn

from graph_layer.extraction.facts import compile_rules
from proxy.app import create_app
from proxy.backends.embedders import load_embedder
from proxy.services import open_services
from proxy.settings import EmbedderSettings, Settings

EMBEDDER = load_embedder(EmbedderSettings().model, EmbedderSettings().cache_dir)
compile_rules()


def serve(listener, settings):
    with open_services(Settings.model_validate(settings), time.time, EMBEDDER) as services:
        uvicorn.Server(uvicorn.Config(create_app(services), log_config=None)).run([listener])
