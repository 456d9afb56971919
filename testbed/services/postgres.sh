# shellcheck shell=bash
# PostgreSQL with SCRAM authentication, and TLS on offer.

stops_on postgres INT # to PostgreSQL, TERM means "wait for the clients to leave"

install_postgres() { package postgres from_conda postgresql=18.6; }

up_postgres() {
  local bin=$PKG/postgres/env/bin as=(env)
  claim 19432
  # PostgreSQL refuses to run as root; in a user namespace root appears as an ordinary user.
  ((EUID != 0)) || as=(unshare --map-user=nobody)
  echo "$SECRET" >password
  [[ -d data ]] || "${as[@]}" "$bin/initdb" -D data -U "$KEY" --pwfile=password -A scram-sha-256 \
    -E UTF8 --no-locale --no-sync >initdb.log
  make_certificates
  # A user's name says how it must connect.
  cat >data/pg_hba.conf <<END
hostssl   all /^plain_      all reject
hostnossl all /^(tls|cert)_ all reject
hostssl   all /^cert_       all scram-sha-256 clientcert=verify-ca
host      all all           all scram-sha-256
END
  spawn postgres "${as[@]}" "$bin/postgres" -D data -h "$IP" -p 19432 -k '' -c fsync=off -c ssl=on \
    -c "ssl_ca_file=$PWD/ca.pem" -c "ssl_cert_file=$PWD/server.pem" -c "ssl_key_file=$PWD/server.key"
  await "$bin/pg_isready" -h "$IP" -p 19432 -U "$KEY" -d postgres
  publish "TESTBED_POSTGRES=postgresql://$KEY:$SECRET@$IP:19432/postgres" "TESTBED_POSTGRES_CA=$PWD/ca.pem"
}
