# shellcheck shell=bash
# MariaDB with TLS on offer, and the case-insensitive collation that is its default.

install_mariadb() { package mariadb from_debian mariadb-server-core mariadb-client-core libnuma1 liburing2; }

up_mariadb() {
  local usr=$PKG/mariadb/usr
  local as=(env "LD_LIBRARY_PATH=$usr/lib/$(uname -m)-linux-gnu")
  local options=(--no-defaults "--basedir=$usr" "--datadir=$PWD/data" "--user=$(id -un)" --skip-name-resolve
    --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0)
  claim 19306
  make_certificates
  [[ -d data ]] || "${as[@]}" "$usr/bin/mariadb-install-db" "${options[@]}" --skip-test-db >install.log 2>&1 ||
    die "mariadb-install-db failed; see $PWD"
  cat >init.sql <<END
CREATE DATABASE IF NOT EXISTS $KEY;
GRANT ALL ON *.* TO $KEY IDENTIFIED BY '$SECRET' WITH GRANT OPTION;
END
  # The socket's path is relative to the data folder, because a long one would not fit.
  spawn mariadb "${as[@]}" "$usr/sbin/mariadbd" "${options[@]}" "--bind-address=$IP" --port=19306 --socket=socket \
    --character-set-server=utf8mb4 "--init-file=$PWD/init.sql" \
    "--ssl-ca=$PWD/ca.pem" "--ssl-cert=$PWD/server.pem" "--ssl-key=$PWD/server.key"
  await grep -q 'ready for connections' mariadb.log
  publish "TESTBED_MARIADB=mysql://$KEY:$SECRET@$IP:19306/$KEY" "TESTBED_MARIADB_CA=$PWD/ca.pem"
}
