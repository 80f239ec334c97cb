# Build from the repository's root: docker build --file deploy/Dockerfile --tag minanswers:0.1.0 .
FROM python:3.15-slim

# The engine is compiled for any processor, since the image may run on another than it was built on.
ENV NUMBA_CACHE_DIR=/opt/engine NUMBA_CPU_NAME=generic
ENV MINANSWERS_HTTP_HOST=0.0.0.0 MINANSWERS_HTTP_PORT=8742 PYTHONUNBUFFERED=1

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY stream_app /source/stream_app
COPY agents /source/agents
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source
RUN python -m stream_app.engine.warm_up && chmod -R a+rX "$NUMBA_CACHE_DIR"
RUN useradd --uid 10001 --no-create-home minanswers && install -d -o 10001 /token

USER 10001
EXPOSE 8742
HEALTHCHECK --interval=5s --start-period=60s CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(f'http://127.0.0.1:{os.environ[\"MINANSWERS_HTTP_PORT\"]}/readyz', timeout=4)"]
CMD ["minanswers", "serve"]
