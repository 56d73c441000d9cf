FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements/extras.txt requirements/
RUN python -m venv /opt/memoproxy \
    && /opt/memoproxy/bin/pip install --require-hashes -r requirements/extras.txt
COPY pyproject.toml README.md LICENSE ./
COPY cache_policies cache_policies
COPY graph_layer graph_layer
COPY proxy proxy
RUN /opt/memoproxy/bin/pip install --no-deps --no-build-isolation . \
    && MEMOPROXY_EMBEDDER__CACHE_DIR=/opt/models /opt/memoproxy/bin/memoproxy download \
    && chmod -R a+rX /opt/models

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home memoproxy \
    && install -d -o memoproxy -g memoproxy -m 700 /data
COPY --from=build /opt/memoproxy /opt/memoproxy
COPY --from=build /opt/models /opt/models
ENV PATH=/opt/memoproxy/bin:$PATH \
    MEMOPROXY_SERVER__HOST=0.0.0.0 \
    MEMOPROXY_SERVER__PORT=6366 \
    MEMOPROXY_STORAGE__DATA_DIR=/data \
    MEMOPROXY_EMBEDDER__CACHE_DIR=/opt/models
USER 10001
WORKDIR /home/memoproxy
VOLUME /data
EXPOSE 6366
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['MEMOPROXY_SERVER__PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["memoproxy"]
CMD ["serve"]
