# shellcheck shell=bash
# An OpenID provider with one client, for the client-credentials grant.

install_oidc() { package oidc from_npm oidc-provider@9.16.1; }

up_oidc() {
  claim 19900
  # Node.js looks for packages beside the script.
  ln -sfn "$PKG/oidc/node_modules" node_modules
  cp "$HERE/services/oidc/server.mjs" .
  spawn oidc node server.mjs "$IP" 19900 "$KEY" "$SECRET" "${TESTBED_TOKEN_SECONDS:-3600}"
  await http "http://$IP:19900/jwks"
  publish "TESTBED_OIDC=http://$IP:19900"
}
