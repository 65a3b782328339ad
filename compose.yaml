# A Mininet fabric, its controller, the PTF tests and the P4 compiler. See docs/reference/docker.md.
#
#   docker compose up                              on BMv2
#   TTPFABRIC_TARGET=embedded docker compose up    on the embedded switch; also for Arm
#   docker compose exec fabric ttpfabric exec h0   a shell on a host
#   docker compose run --rm ptf                    the data-plane tests
#   docker compose run --rm p4c                    compile edited P4, for the next `up`
name: ttpfabric

x-target: &target
  file: docker/targets.yaml
  service: ${TTPFABRIC_TARGET:-bmv2}

x-mininet: &mininet
  extends: *target
  network_mode: none
  # For namespaces and veths, and to run the switches ahead of other programs.
  cap_add: [NET_ADMIN, SYS_ADMIN, SYS_NICE]
  # Mininet mounts /sys in each host's namespace, and Docker's AppArmor profile forbids every mount.
  security_opt: ["apparmor=unconfined"]

# P4Runtime is on Unix sockets in this folder. Containers that share `ipc` share /dev/shm,
# which goes with them. A volume would outlive `docker compose down`.
x-state: &state
  TTPFABRIC_STATE: /dev/shm/ttpfabric
  TTPFABRIC_FABRIC: default # not the calibration, which is a fabric too

services:
  fabric:
    <<: *mininet
    command: >-
      ttpfabric up --target ${TTPFABRIC_TARGET:-bmv2} --no-controller --no-prompt
      ${TTPFABRIC_UP---topology leaf-spine:leaves=2,spines=2,hosts=4 --incast}
    environment: *state
    ipc: shareable
    shm_size: 256m
    healthcheck:
      test: [CMD, test, -S, /dev/shm/ttpfabric/default/owner.sock]
      interval: 2s
      # A new container compiles its kernels and calibrates its cables first.
      start_period: 15m

  controller:
    extends: *target
    command: ttpfabric controller --dashboard 0.0.0.0:${TTPFABRIC_PORT:-8420}
    environment: *state
    ipc: service:fabric
    cap_drop: [ALL]
    # The same port on both sides, so that the address that the controller prints is the one to open.
    ports: ["127.0.0.1:${TTPFABRIC_PORT:-8420}:${TTPFABRIC_PORT:-8420}"]
    depends_on:
      fabric:
        condition: service_healthy
        restart: true
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "127.0.0.1:${TTPFABRIC_PORT:-8420}/healthz"]
      interval: 2s
      retries: 10
      start_period: 5m

  ptf:
    <<: *mininet
    profiles: [tools]
    entrypoint: [ttpfabric, ptf, --target, "${TTPFABRIC_TARGET:-bmv2}"]

  p4c:
    extends:
      file: docker/targets.yaml
      service: bmv2
    profiles: [tools]
    build:
      args:
        BASE: ${TTPFABRIC_P4C_BASE:-p4lang/p4c:latest}
    entrypoint: [ttpfabric, build]
    network_mode: none
    environment:
      PYTHONDONTWRITEBYTECODE: "1" # or root would leave files in the checkout
    volumes: ["./p4src:/ttpfabric/p4src"]
