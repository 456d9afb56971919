# shellcheck shell=bash

# make_venv FOLDER REQUIREMENTS...: it is made again whenever the requirements change.
make_venv() {
  local venv=$1 file options=()
  shift
  cat "$@" | cmp -s - "$venv/requirements.txt" && return
  echo "installing Python packages into $venv" >&2
  for file; do options+=(-r "$file"); done
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install -q --disable-pip-version-check "${options[@]}" >&2
  cat "$@" >"$venv/requirements.txt"
}
