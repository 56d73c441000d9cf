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
    milvus: {condition: service_started}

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
    image: milvusdb/milvus:v2.6.9
    restart: unless-stopped
    command: [milvus, run, standalone]
    environment:
      DEPLOY_MODE: STANDALONE
      COMMON_STORAGETYPE: local
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
    volumes: ["milvus:/var/lib/milvus"]

volumes:
  postgres:
  milvus:
