#!/bin/sh
# make-keys.sh FOLDER
# Writes tls.crt and tls.key, valid for a year, into a new folder. Whoever holds them can use the cluster.
set -eu
umask 077
mkdir "${1:?usage: make-keys.sh FOLDER}"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 \
    -subj /CN=rkhs-dask -keyout "$1/tls.key" -out "$1/tls.crt"
echo "Wrote $1/tls.crt and $1/tls.key"
