# shellcheck shell=bash
# What the services share. services/NAME.sh defines, with `-` in NAME written `_`:
#
#   install_NAME   fetches its packages
#   up_NAME        starts it, from inside its own folder under $RUN
#
# It may also call `needs` and `stops_on`.

ROOT=$(realpath -m "${TESTBED_HOME:-$HOME/.cache/lakemoor/testbed}")
PKG=$ROOT/pkg # one folder per package
RUN=$ROOT/run # one folder per service: configuration, data, *.log, *.pid
IP=127.0.0.1
KEY=testbed SECRET=testbed-secret REGION=us-east-1 # public, for tests only
declare -A NEEDS=() STOP_SIGNAL=()

# With a private hosts file a JVM resolves no name but this machine's.
# shellcheck disable=SC2034 # used by the Java services
JVM_FLAGS=(-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true
  "-Djdk.net.hosts.file=$RUN/hosts" -Duser.timezone=UTC)
export AWS_EC2_METADATA_DISABLED=true

say() { echo "testbed: $*" >&2; }
die() { say "$*"; exit 1; }

# needs SERVICE OTHER...: the others must be up first.
needs() { NEEDS[$1]=${*:2}; }

# stops_on SERVICE SIGNAL: for a service that TERM does not stop.
stops_on() { STOP_SIGNAL[$1]=$2; }

# ------------------------------------------------------------------ packages

# package NAME COMMAND...: run COMMAND in an empty $PKG/NAME, unless it has already succeeded there.
package() {
  local dir=$PKG/$1 start=$SECONDS recipe
  recipe=$({ echo "${*:2}"; declare -f "$2"; } | cksum)
  [[ -f $dir.done && $(<"$dir.done") == "$recipe" ]] && return
  rm -rf "$dir" "$dir.done"
  mkdir -p "$dir"
  (cd "$dir" || exit; "${@:2}") >&2
  echo "$recipe" >"$dir.done"
  say "installed $1 in $((SECONDS - start)) s"
}

from_conda() { micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge "$@"; }
from_npm() { npm install --prefix . --silent --no-audit --no-fund --no-update-notifier --ignore-scripts "$@"; }
# Unpacked rather than installed: that needs no root, and starts no system service.
from_debian() {
  local file
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@"
  for file in ./*.deb; do dpkg -x "$file" .; done
  rm ./*.deb
}
from_pypi() {
  python3 -m venv .
  bin/pip install -q --disable-pip-version-check --no-compile "$@"
}

# A checksum of a service's Java sources, to have `package` compile them again after an edit.
java_checksum() { cat "$HERE/services/$1"/*.java | cksum; }

install_service() { "install_${1//-/_}"; }

# ----------------------------------------------------------------- processes

# The start time of a live process. With the pid it names one process even if pids are reused.
birth() {
  local stat fields
  { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# alive PIDFILE
alive() {
  local pid born
  [[ -f $1 ]] && read -r pid born <"$1" && [[ -n $born && $(birth "$pid") == "$born" ]]
}

# running SERVICE: it became ready and all its processes are still there.
running() {
  local file
  [[ -f $RUN/$1/ready ]] || return 1
  for file in "$RUN/$1"/*.pid; do alive "$file" || return 1; done
}

# spawn NAME COMMAND...: start a daemon in the current service's folder.
spawn() {
  setsid "${@:2}" >"$1.log" 2>&1 </dev/null &
  echo "$! $(birth $!)" >"$1.pid"
}

# await COMMAND...: retry until it succeeds; give up if one of the service's daemons exits.
await() {
  local file deadline=$((SECONDS + 240))
  until "$@" >/dev/null 2>&1; do
    for file in ./*.pid; do
      alive "$file" || { tail -n 20 "${file%.pid}.log" >&2; die "a server exited; see $PWD"; }
    done
    ((SECONDS < deadline)) || die "timed out; see $PWD"
    sleep 0.25
  done
}

listening() { [[ -n $(ss -Hltn "sport = :$1") ]]; }

# Refuse ports that something else holds, so that no request goes to a stranger's server.
claim() {
  local port
  for port; do ! listening "$port" || die "port $port is in use"; done
}

# Fail if one of the current service's daemons listens anywhere but on loopback.
check_loopback() {
  local file pid exposed
  for file in ./*.pid; do
    read -r pid _ <"$file"
    exposed=$(ss -Hltnp | awk -v owner="pid=$pid," 'index($0, owner) && $4 !~ /^(127\.0\.0\.1|\[::1\]):/ { print $4 }')
    [[ -z $exposed ]] || die "a server listens on $exposed"
  done
}

stop_service() {
  local file pid tick
  rm -f "$RUN/$1/ready"
  for file in "$RUN/$1"/*.pid; do
    if alive "$file"; then
      read -r pid _ <"$file"
      kill -s "${STOP_SIGNAL[$1]:-TERM}" "$pid" 2>/dev/null || true
      for ((tick = 0; tick < 200; tick++)); do alive "$file" || break; sleep 0.1; done
      if alive "$file"; then kill -s KILL -- "-$pid"; fi
    fi
    rm -f "$file"
  done
}

# up_SERVICE runs inside the service's folder, and is stopped again if it fails half way.
start_service() {
  local other start
  for other in ${NEEDS[$1]:-}; do start_service "$other"; done
  running "$1" && return
  install_service "$1"
  stop_service "$1"
  [[ ${TESTBED_KEEP:-} == 1 ]] || rm -rf "${RUN:?}/$1"
  mkdir -p "$RUN/$1"
  echo "$IP localhost $HOSTNAME" >"$RUN/hosts"
  start=$SECONDS
  (
    cd "$RUN/$1" || exit
    trap '[[ -f ready ]] || stop_service "${PWD##*/}"' EXIT
    : >exports
    "up_${1//-/_}"
    check_loopback
    touch ready
  )
  say "$1 is up after $((SECONDS - start)) s"
}

# ----------------------------------------------------------------- utilities

http() { curl -fsS --noproxy '*' --max-time 10 "$@"; }

# signed AWS_SERVICE CURL_ARGUMENT...
signed() { http --aws-sigv4 "aws:amz:$REGION:$1" -u "$KEY:$SECRET" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "${@:2}"; }

make_bucket() { signed s3 -I "$1" || signed s3 -X PUT "$1"; }

# Makes a private authority, ca.pem, and from it server.pem (for $IP, not for localhost) and client.pem, with *.key.
make_certificates() {
  local new=(openssl req -x509 -newkey rsa:2048 -noenc -days 365)
  local signed=(-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE)
  {
    "${new[@]}" -subj "/CN=testbed ${PWD##*/} CA" -out ca.pem -keyout ca.key
    "${new[@]}" "${signed[@]}" -subj "/CN=$IP" -addext "subjectAltName=IP:$IP" -out server.pem -keyout server.key
    "${new[@]}" "${signed[@]}" -subj "/CN=$KEY" -out client.pem -keyout client.key
  } 2>openssl.log || die "openssl failed; see $PWD"
}

# publish NAME=VALUE...: what `testbed env` prints for the current service.
publish() { printf 'export %q\n' "$@" >>exports; }

# hadoop_xml NAME=VALUE...
hadoop_xml() {
  local pair
  echo '<configuration>'
  for pair; do echo "  <property><name>${pair%%=*}</name><value>${pair#*=}</value></property>"; done
  echo '</configuration>'
}
