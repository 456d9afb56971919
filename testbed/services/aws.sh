# shellcheck shell=bash
# moto, an emulator: Glue, STS, S3 Tables and Lake Formation.

install_aws() { package moto from_pypi 'moto[server]==5.2.7'; }

up_aws() {
  claim 19500
  spawn moto "$PKG/moto/bin/moto_server" -H "$IP" -p 19500
  await make_bucket "http://$IP:19500/lake"
  publish "TESTBED_AWS=http://$IP:19500"
}
