use std::sync::Arc;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use lakemoor_core::{Error, Result};
use lakemoor_storage::AwsCredentials;
use reqwest::Request;
use reqwest::header::HeaderValue;

/// AWS Signature Version 4.
#[derive(Clone, Debug)]
pub struct SigV4 {
    pub credentials: Arc<AwsCredentials>,
    pub service: String,
    pub region: String,
}

impl SigV4 {
    pub(super) fn sign(&self, request: &mut Request, keys: &Credentials) -> Result<()> {
        // The signer panics on a value that a header cannot carry.
        let parts = [keys.access_key_id(), keys.session_token().unwrap_or_default(), &self.service, &self.region];
        if parts.iter().any(|part| HeaderValue::from_str(part).is_err()) {
            return Err(super::auth::unsendable());
        }
        let identity = keys.clone().into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters = SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let parameters = parameters.time(SystemTime::now()).settings(settings).build().map_err(Error::internal)?.into();
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        let signable = SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body);
        let signed = sign(signable.map_err(Error::internal)?, &parameters).map_err(Error::internal)?;
        for header in signed.into_parts().0.into_parts().0 {
            let value = HeaderValue::from_str(header.value()).map_err(|_| super::auth::unsendable())?;
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }
}
