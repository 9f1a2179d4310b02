# Build from the repo's root: docker build -f deploy/Dockerfile -t treeyard .
# Debian 13 has Node.js 20, which Gemini CLI needs.
ARG BASE=debian:trixie-slim
FROM $BASE

# Debian packages for your repos' own tools, such as "nodejs npm".
ARG PACKAGES=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates git git-lfs openssh-client python-is-python3 python3-venv slirp4netns tini \
        $PACKAGES \
    && rm -rf /var/lib/apt/lists/*

COPY . /usr/src/treeyard
RUN python -m venv /opt/treeyard \
    && /opt/treeyard/bin/pip install --no-cache-dir --constraint /usr/src/treeyard/requirements.lock /usr/src/treeyard \
    && ln -s /opt/treeyard/bin/treeyard /usr/local/bin/treeyard \
    && useradd --uid 1000 --create-home treeyard \
    && install --directory --owner treeyard --mode 700 /var/lib/treeyard

ENV TREEYARD_CONFIG=/etc/treeyard/treeyard.toml TREEYARD_HOME=/var/lib/treeyard
# Workspaces are the upper layers of overlays, which the container's own overlay cannot hold.
VOLUME /var/lib/treeyard
USER 1000
WORKDIR /home/treeyard
EXPOSE 8470
ENTRYPOINT ["tini", "--", "treeyard"]
CMD ["up"]
