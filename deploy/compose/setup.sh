#!/bin/sh
# Makes the certificates and passwords that are missing, in the folder given. It replaces nothing.
set -eu
cd "$1"

authority() { [ -f "$1/ca/ca.crt" ] || sparsight certs init --dir "$1"; }

issue() {
  dir=$1 name=$2 role=$3
  shift 3
  [ -f "$dir/$name/ca.crl" ] || sparsight certs issue "$name" --dir "$dir" --role "$role" "$@"
}

password() {
  [ -s "$1" ] && return
  mkdir -p "$(dirname "$1")"
  # NATS would read a leading digit as a number.
  (umask 077 && echo "p$(head -c 24 /dev/urandom | od -An -tx1 | tr -d ' \n')" >"$1")
}

authority fleet
issue fleet detector detector --host detector
issue fleet encoder device --host encoder
issue fleet prometheus monitor
issue fleet operator operator
password grafana/password

authority cluster
issue cluster nats broker --host nats-1,nats-2,nats-3
issue cluster detector detector
password cluster/nats/password
cp -p cluster/nats/password cluster/detector/password
