# One image for the run, the scheduler and the workers, so that their versions agree.
# From the repository's root: docker build -f deploy/docker/Dockerfile -t rkhs-dask .
FROM python:3.14-slim

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[s3]"
# The containers run as whoever owns the data, so the working folder and the home must be open to any user.
WORKDIR /data
USER 1000:1000

# A scheduler runs code for anyone who can connect, so this image's Dask refuses to work without TLS.
# Mount the files that deploy/make-keys.sh writes at /tls.
# `dask worker` ignores the variable for nannies, so it also needs --preload-nanny rkhs_dask.cluster.tls.
ENV DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True \
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/tls/tls.crt \
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/tls/tls.crt \
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/tls/tls.key \
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/tls/tls.crt \
    DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/tls/tls.key \
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/tls/tls.crt \
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=/tls/tls.key \
    DASK_DISTRIBUTED__SCHEDULER__PRELOAD='["rkhs_dask.cluster.tls"]' \
    DASK_DISTRIBUTED__NANNY__PRELOAD='["rkhs_dask.cluster.tls"]' \
    DASK_DISTRIBUTED__WORKER__PRELOAD='["rkhs_dask.cluster.tls"]' \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1

CMD ["rkhs-dask", "--help"]
