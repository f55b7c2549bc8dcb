# The whole loop on one machine, with simulated users:
#   docker compose -f deploy/compose/compose.yaml up --build
# Nothing here is encrypted, so only the ranker's port is published, and only on loopback.
# Its status page is at http://127.0.0.1:8501/, with any user and the token as the password.
name: monolith

x-client: &client
  environment: {MONOLITH_KAFKA_BROKERS: "kafka:9092", MONOLITH_TOKEN: "${MONOLITH_TOKEN:-shop}"}
  depends_on:
    topics: {condition: service_completed_successfully}
  volumes: ["shared:/shared", ".:/job:ro"]
  restart: unless-stopped  # The users exit until the ranker answers.

x-monolith: &monolith
  <<: *client
  build: {context: ../.., dockerfile: deploy/images/monolith.Dockerfile}

services:
  kafka:
    image: &kafka apache/kafka:4.2.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped

  topics:
    image: *kafka
    depends_on: [kafka]
    restart: on-failure
    command:
      - sh
      - -ec
      - |
        for topic in features actions examples dead-letters; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic $$topic
        done

  joiner:
    <<: *client
    build: {context: ../.., dockerfile: deploy/images/flink.Dockerfile}
    command: [monolith-stream, join, --state=/shared/joiner, --window=2s, --disorder=1s, --checkpoint-every=1s]

  # `train` syncs on loopback only, so it shares a network with the ranker. If one of the two owned
  # that, the other would lose it at each restart.
  network:
    build: {context: ../.., dockerfile: deploy/images/monolith.Dockerfile}
    command: [sleep, infinity]
    init: true
    restart: unless-stopped
    networks: {default: {aliases: [ranker]}}
    ports: ["127.0.0.1:8501:8501"]

  trainer:
    <<: *monolith
    command: [monolith, train, /job/job.yaml, --out=/shared/run]
    stop_grace_period: 1m
    network_mode: service:network

  ranker:
    <<: *monolith
    command:
      - sh
      - -ec
      - |
        until monolith inspect /shared/run; do sleep 2; done
        exec monolith serve /shared/run --bind=0.0.0.0 --insecure --log-features=features
    network_mode: service:network

  users:
    <<: *monolith
    command: [python, /job/users.py, "http://ranker:8501"]

volumes:
  kafka:
  shared:
