# `make .env` writes the two passwords; then `docker compose up`. See docs/docker.md.
name: voxscreen

x-voxscreen: &voxscreen
  image: voxscreen:local
  pull_policy: never # `migrations` builds it: several builds of one tag at once can fail
  env_file:
    - path: .env
      required: false
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *voxscreen
  environment:
    VOXSCREEN_DATABASE_URL: postgresql://voxscreen:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/voxscreen
    VOXSCREEN_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
  volumes:
    - vault:/data
    - keys:/keys
    - models:/models
    - runs:/runs:ro

x-running: &running
  <<: *service
  restart: unless-stopped
  stop_grace_period: 35s
  depends_on:
    migrations:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  api:
    <<: *running
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *running
    command: [worker]
    healthcheck:
      test: [CMD, voxscreen, worker, --check]
      interval: 30s
      timeout: 15s
      start_period: 30m # the first start downloads the models

  migrations:
    <<: *service
    build: .
    command: [migrate]
    depends_on:
      postgres:
        condition: service_healthy

  training:
    <<: *voxscreen
    profiles: [training]
    command: [train, /corpus, --out, /runs/latest]
    volumes:
      - ${CORPUS:-./corpus}:/corpus:ro
      - models:/models
      - runs:/runs

  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: voxscreen
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that runs during the first set-up listens on its socket only.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, voxscreen]
      interval: 3s
      start_period: 60s

  redis:
    image: redis:7.4.6-bookworm
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 3s

volumes:
  database:
  vault:
  keys:
  models:
  runs:
