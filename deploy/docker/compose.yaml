# A scheduler and workers with TLS, and a service that runs DATA/config.toml on them. See docs/clusters.md.
name: rkhs-dask

x-common: &common
  image: rkhs-dask
  user: ${OWNER:?set OWNER to $(id -u):$(id -g)}
  init: true
  volumes:
    - ${KEYS:?set KEYS to the folder that make-keys.sh wrote}:/tls:ro
    - ${DATA:?set DATA to the folder of the config, the lists and the audio}:/data

services:
  scheduler:
    <<: *common
    # The dashboard has no password, so it is published on the host's loopback alone.
    command: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, ":8787"]
    ports:
      - 127.0.0.1:8787:8787

  worker:
    <<: *common
    command:
      [dask, worker, "tls://scheduler:8786", --nthreads, "1", --memory-limit, 4GB,
       --preload-nanny, rkhs_dask.cluster.tls,
       --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    deploy:
      replicas: ${WORKERS:-2}

  run:
    <<: *common
    command: [rkhs-dask, run, /data/config.toml, --scheduler, "tls://scheduler:8786"]
    depends_on: [worker]
    profiles: [run]
