# shellcheck shell=bash
# Azurite: Azure Blob storage.

install_azurite() { package azurite from_npm azurite@3.38.0; }

up_azurite() {
  claim 19600
  spawn azurite env "AZURITE_ACCOUNTS=$KEY:$(printf '%s' "$SECRET" | base64)" \
    "$PKG/azurite/node_modules/.bin/azurite-blob" --blobHost "$IP" --blobPort 19600 --location data \
    --disableTelemetry --skipApiVersionCheck --silent
  await listening 19600
  publish "TESTBED_AZURITE=http://$IP:19600/$KEY" "TESTBED_AZURITE_KEY=$(printf '%s' "$SECRET" | base64)"
}
