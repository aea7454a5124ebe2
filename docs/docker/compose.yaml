# Three nodes with TLS and authentication. See docs/install.md.
name: highwater

x-node: &node
  image: highwater
  pull_policy: never
  depends_on:
    setup: {condition: service_completed_successfully}
  environment:
    HIGHWATER_DATA_DIR: /var/lib/highwater
    HIGHWATER_PEERS: 1=node1:9192,2=node2:9192,3=node3:9192
    HIGHWATER_NODE_TLS_DIR: /etc/highwater/tls
    HIGHWATER_AUTH: "true"
    HIGHWATER_SET: super.users=User:admin
  restart: unless-stopped
  stop_grace_period: 1m # to hand leadership over
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Makes the certificates once. Each node gets only its own key, and none gets the CA's.
  setup:
    image: highwater
    pull_policy: build
    build: {context: ../.., dockerfile: docs/docker/Dockerfile}
    user: "0:0"
    network_mode: none
    entrypoint: [sh, -euc]
    command:
      - |
        cd /ca
        [ -e ca.crt ] || highwater-node certs ca --dir .
        for id in 1 2 3; do
          [ -e node-$$id.crt ] || highwater-node certs node $$id node$$id localhost --dir .
          cp ca.crt node-$$id.crt node-$$id.key /tls/node$$id
        done
        [ -e user-admin.crt ] || highwater-node certs user admin --dir .
        cp ca.crt user-admin.crt user-admin.key /tls/admin
        chown -R 65532:65532 /tls
    volumes: ["ca:/ca", "node1-tls:/tls/node1", "node2-tls:/tls/node2", "node3-tls:/tls/node3", "admin-tls:/tls/admin"]

  node1:
    <<: *node
    hostname: node1
    command: [run, --id=1, "--listen=node1:9092", "--peer-listen=node1:9192", "--http-listen=node1:9292", "--advertise=node1:9092"]
    volumes: ["node1-data:/var/lib/highwater", "node1-tls:/etc/highwater/tls:ro"]
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9292:9292"]

  node2:
    <<: *node
    hostname: node2
    command: [run, --id=2, "--listen=node2:9093", "--peer-listen=node2:9192", "--http-listen=node2:9292", "--advertise=node2:9093"]
    volumes: ["node2-data:/var/lib/highwater", "node2-tls:/etc/highwater/tls:ro"]
    ports: ["127.0.0.1:9093:9093", "127.0.0.1:9293:9292"]

  node3:
    <<: *node
    hostname: node3
    command: [run, --id=3, "--listen=node3:9094", "--peer-listen=node3:9192", "--http-listen=node3:9292", "--advertise=node3:9094"]
    volumes: ["node3-data:/var/lib/highwater", "node3-tls:/etc/highwater/tls:ro"]
    ports: ["127.0.0.1:9094:9094", "127.0.0.1:9294:9292"]

  # The client, as the administrator: docker compose run --rm client cluster status
  client:
    image: highwater
    pull_policy: never
    profiles: [client]
    entrypoint: [highwater]
    environment:
      HIGHWATER_BROKERS: node1:9092,node2:9093,node3:9094
      HIGHWATER_TLS_CA: /etc/highwater/tls/ca.crt
      HIGHWATER_TLS_CERT: /etc/highwater/tls/user-admin.crt
      HIGHWATER_TLS_KEY: /etc/highwater/tls/user-admin.key
    volumes: ["admin-tls:/etc/highwater/tls:ro"]

volumes:
  ca:
  admin-tls:
  node1-tls:
  node2-tls:
  node3-tls:
  node1-data:
  node2-data:
  node3-data:
