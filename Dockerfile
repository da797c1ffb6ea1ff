FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /build/
COPY src /build/src
RUN pip install --no-cache-dir "/build[aws]" \
    && rm -r /build \
    && useradd --uid 1001 --create-home rowmill \
    && install -d -o rowmill /data

USER 1001
# Reject files are written here: mount a volume to keep them.
WORKDIR /data
# With SENZING_TOOLS_COMMAND=move, this runs `rowmill move`.
ENTRYPOINT ["rowmill"]
