# Debian's Redis and Prometheus, started as the images that compose.yaml names start them.
ARG BASE
FROM $BASE
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends prometheus redis-server \
    && install --directory --owner nobody /data /prometheus
USER nobody
