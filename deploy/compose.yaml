# docs/deploy.md says what to put beside this file, and why a worker has these options.
x-treeyard: &treeyard
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE:
      PACKAGES: ${PACKAGES:-}
  restart: unless-stopped
  cap_drop: [ALL]
  volumes:
    # A folder, since a mounted file would keep its old text when an editor or git replaces it.
    - type: bind
      source: ./config
      target: /etc/treeyard
      read_only: true
  depends_on:
    redis:
      condition: service_healthy

x-redis-url: &redis-url redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0

services:
  redis:
    image: redis:7.2-alpine
    restart: unless-stopped
    command:
      - --requirepass
      - ${REDIS_PASSWORD:?set it in deploy/.env}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in deploy/.env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12
    volumes: ["redis:/data"]
    networks: [fleet]

  # Each replica is a host, with a home of its own in an anonymous volume.
  worker:
    <<: *treeyard
    command: [up]
    environment:
      TREEYARD_REDIS_URL: *redis-url
    env_file: agents.env
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    # Only for sandbox.network = "private":
    # devices: ["/dev/net/tun:/dev/net/tun"]
    # 30 s above drain_timeout, at the least.
    stop_grace_period: 90s
    networks: [fleet]

  server:
    <<: *treeyard
    command: [serve]
    environment:
      TREEYARD_REDIS_URL: *redis-url
      TREEYARD_HTTP__BIND: 0.0.0.0:8470
      TREEYARD_HTTP__TOKEN: ${HTTP_TOKEN:?set it in deploy/.env}
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/healthz')"]
      interval: 15s
    ports: ["127.0.0.1:8470:8470"]
    networks: [fleet, monitoring]

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    networks: [monitoring]

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    networks: [monitoring]

# Unless their network is filtered, tasks can reach whatever their worker can.
# So Prometheus and Grafana are on another network.
networks:
  fleet:
  monitoring:

volumes:
  redis:
  prometheus:
  grafana:
