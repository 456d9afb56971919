# shellcheck shell=bash
# Open Policy Agent, with no policy loaded.

install_opa() { package opa from_conda opa=1.17.0; }

up_opa() {
  claim 19700
  spawn opa "$PKG/opa/env/bin/opa" run --server --addr "$IP:19700" --skip-version-check
  await http "http://$IP:19700/health"
  publish "TESTBED_OPA=http://$IP:19700"
}
