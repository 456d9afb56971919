//! The keys of an S3 storage block. In a catalog's options they have `s3_` in front.

use lakemoor_core::Notify;
use lakemoor_core::options::OptionType::{Credential, Flag, Text, Url};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_storage::S3Settings;

macro_rules! keys {
    ($prefix:literal) => {
        &[
            option(concat!($prefix, "region"), Text),
            option(concat!($prefix, "endpoint"), Url),
            option(concat!($prefix, "access_key"), Credential),
            option(concat!($prefix, "secret_key"), Credential),
            option(concat!($prefix, "session_token"), Credential),
            option(concat!($prefix, "path_style_access"), Flag),
            option(concat!($prefix, "role_arn"), Text),
            option(concat!($prefix, "external_id"), Credential),
        ]
    };
}

pub const BLOCK: &[OptionSpec] = keys!("");
pub const FLAT: &[OptionSpec] = keys!("s3_");

pub fn settings(options: &Options, prefix: &str) -> S3Settings {
    let key = |name: &str| format!("{prefix}{name}");
    let credential = |name: &str| options.secret(&key(name)).filter(|value| !value.expose().is_empty()).cloned();
    S3Settings {
        region: options.string(&key("region")),
        endpoint: options.string(&key("endpoint")),
        path_style: options.flag(&key("path_style_access")),
        access_key: credential("access_key"),
        secret_key: credential("secret_key"),
        session_token: credential("session_token"),
        profile: None,
        role_arn: options.string(&key("role_arn")),
        external_id: credential("external_id"),
    }
}

pub fn warn_of_half_a_pair(settings: &S3Settings, owner: &str, notify: &Notify) {
    if settings.has_half_a_key_pair() {
        notify(format!(
            "{owner} has only half of an S3 key pair, so it is not used; the AWS default chain gives both keys"
        ));
    }
}
