# A scheduler, two workers and one job on one machine. RUNS must be writable by user 1000.
#   DATE=2027-01-01 LAKE=/data/lake RUNS=/data/runs \
#     docker compose -f deploy/compose.yaml up --build --exit-code-from job
# No port is published: whoever reaches a Dask scheduler can run code on it.
name: dfs

x-dfs: &dfs
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true

x-lake: &lake ${LAKE:?set LAKE to the folder that holds the data}:/lake:ro

services:
  scheduler:
    <<: *dfs
    command: [dask, scheduler, --port, "8786", --no-dashboard]

  worker:
    <<: *dfs
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GB, --no-dashboard]
    volumes: [*lake]
    depends_on: [scheduler]
    deploy:
      replicas: 2

  job:
    <<: *dfs
    command:
      - dfs
      - run
      - jobs/nightly.toml
      - --set=date=${DATE:?set DATE to the day to select for}
      - --set=lake=/lake
      - --set=runs=/runs
      - --cluster=tcp://scheduler:8786
    volumes:
      - *lake
      - ${RUNS:?set RUNS to the folder for results}:/runs
    depends_on: [worker]
