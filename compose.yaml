# Two replicas, on ports 6366 and 6367, with PostgreSQL and Milvus. See docs/cluster.md.
name: memoproxy

x-replica: &replica
  build: .
  restart: unless-stopped
  # A shutdown gives its streams 30 seconds.
  stop_grace_period: 40s
  environment:
    MEMOPROXY_STORAGE__DATABASE_URL: postgresql://memoproxy@postgres/memoproxy
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    MEMOPROXY_STORAGE__MILVUS_URI: http://milvus:19530
    MEMOPROXY_UPSTREAM__BASE_URL: ${UPSTREAM:-https://api.openai.com/v1}
    MEMOPROXY_AUTH__PASSTHROUGH: "true"
  depends_on:
    postgres: {condition: service_healthy}
    milvus: {condition: service_healthy}

services:
  replica-1:
    <<: *replica
    ports: ["127.0.0.1:6366:6366"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:6367:6366"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: memoproxy
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # By TCP, since the server that sets up a new database listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memoproxy]
      interval: 2s
      retries: 30

  # One process, with its own etcd and a local disk. It holds nothing that the replicas cannot give it again.
  milvus:
    # Its minor version is that of pymilvus in requirements/extras.txt.
    image: milvusdb/milvus:v3.0.5
    restart: unless-stopped
    command: [milvus, run, standalone]
    security_opt: ["seccomp:unconfined"]
    environment:
      DEPLOY_MODE: STANDALONE
      COMMON_STORAGETYPE: local
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      ETCD_CONFIG_PATH: &etcd /milvus/configs/embedEtcd.yaml
    configs: [{source: etcd, target: *etcd}]
    volumes: ["milvus:/var/lib/milvus"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:9091/healthz"]
      interval: 5s
      start_period: 90s

configs:
  # Without compaction, etcd keeps every revision until its quota is full, and then refuses writes.
  etcd:
    content: |
      listen-client-urls: http://0.0.0.0:2379
      advertise-client-urls: http://0.0.0.0:2379
      quota-backend-bytes: 4294967296
      auto-compaction-mode: revision
      auto-compaction-retention: "1000"

volumes:
  postgres:
  milvus:
