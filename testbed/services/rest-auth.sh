# shellcheck shell=bash
# The server of `rest`, refusing every request that has neither SigV4 nor a token from `oidc`.

needs rest-auth oidc

install_rest_auth() { install_rest; }

up_rest_auth() {
  local role=arn:aws:iam::role/lake
  cat >iam.json <<END
{"sts": {"tokenDuration": "1h", "maxSessionLength": "12h", "issuer": "testbed-sts",
  "signingKey": "$(printf '%s' "$SECRET$SECRET" | base64)"},
 "policy": {"defaultEffect": "Deny", "storeType": "memory"},
 "providers": [{"name": "oidc", "type": "oidc", "enabled": true, "config": {
  "issuer": "http://$IP:19900", "jwksUri": "http://$IP:19900/jwks", "clientId": "$KEY",
  "roleMapping": {"defaultRole": "$role"}}}],
 "policies": [{"name": "all", "document": {"Version": "2012-10-17", "Statement": [
  {"Effect": "Allow", "Action": ["s3:*", "s3tables:*"], "Resource": ["*"]}]}}],
 "roles": [{"roleName": "lake", "roleArn": "$role", "attachedPolicies": ["all"],
  "trustPolicy": {"Version": "2012-10-17", "Statement": [
   {"Effect": "Allow", "Principal": {"Federated": "*"}, "Action": ["sts:AssumeRoleWithWebIdentity"]}]}}]}
END
  seaweedfs 19200 -s3.iam.config=iam.json
  publish "TESTBED_REST_AUTH=http://$IP:19281" "TESTBED_REST_AUTH_S3=http://$IP:19200"
}
