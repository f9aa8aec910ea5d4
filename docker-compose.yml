# docker compose up --build --wait
# docker compose exec api cat /data/api-key

x-quorumcast: &quorumcast
  build:
    context: .
    args:
      EXTRAS: ${QUORUMCAST_EXTRAS:-}
      TORCH_INDEX: ${TORCH_INDEX:-}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database: &database
  QUORUMCAST_DATABASE_URL: postgresql://quorumcast@postgres/quorumcast
  QUORUMCAST_DATABASE_PASSWORD_FILE: /secrets/postgres-password

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  # Draws the database's password on the first start, and exits.
  secrets:
    <<: *quorumcast
    restart: "no"
    command:
      - sh
      - -c
      - >-
        test -s /secrets/postgres-password ||
        python -c 'import secrets; print(secrets.token_hex(24))' > /secrets/postgres-password
    volumes: ["secrets:/secrets"]

  api:
    <<: *quorumcast
    command: [quorumcast, api, --host, 0.0.0.0]
    environment:
      <<: *database
      QUORUMCAST_API_KEYS: ${QUORUMCAST_API_KEYS:-}
      QUORUMCAST_PRETRAINED: ${QUORUMCAST_PRETRAINED:-}
    ports: ["${QUORUMCAST_PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["secrets:/secrets:ro", "api:/data", "weights:/data/huggingface"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *often
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000);
          c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)

  worker:
    <<: *quorumcast
    command: [quorumcast, worker]
    environment:
      <<: *database
      QUORUMCAST_BROKER_URL: redis://redis:6379/0
      QUORUMCAST_WORKERS: ${QUORUMCAST_WORKERS:-}
      QUORUMCAST_PRETRAINED: ${QUORUMCAST_PRETRAINED:-}
      QUORUMCAST_ALIVE_FILE: /tmp/alive
    # Training yields the processor to the API.
    cpu_shares: 128
    volumes: ["secrets:/secrets:ro", "weights:/data/huggingface"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]

  # Holds only ids that are about to be taken, so it needs no disk.
  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --appendonly, "no"]
    tmpfs: [/data]
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, ping]

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: quorumcast
      POSTGRES_PASSWORD_FILE: /secrets/postgres-password
    volumes: ["secrets:/secrets:ro", "postgres:/var/lib/postgresql/data"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, quorumcast]

volumes:
  api:
  postgres:
  secrets:
  weights:
