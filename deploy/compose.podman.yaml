# Add this file when the engine is Podman, which does not act on Compose's `systempaths=unconfined`.
services:
  worker:
    security_opt: [unmask=ALL]
