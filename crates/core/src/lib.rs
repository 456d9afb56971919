//! What every other crate shares: names, callers, guards, secrets, options and the error type.

mod caller;
mod digits;
mod error;
mod guard;
mod journal;
pub mod names;
pub mod options;
mod renewing;
mod scope;
mod secret;
pub mod time_patterns;

pub use caller::Caller;
pub use digits::without_exponent;
pub use error::{Error, ErrorKind, Position, Result, describe_causes, found};
pub use guard::{Allowances, AllowedHost, Guard};
pub use journal::Journal;
pub use names::{Namespace, TableName};
pub use renewing::{Lease, Renewing};
pub use scope::Scope;
pub use secret::{MASK, SecretString, is_sensitive_key, mask_urls};

/// The key of the field metadata that marks a UUID column, which is text in queries.
pub const UUID_MARK: &str = "lakemoor.uuid";

/// Receives messages that the user should see although the statement goes on.
pub type Notify = std::sync::Arc<dyn Fn(String) + Send + Sync>;

/// The first of these environment variables that is set and not empty.
pub fn environment(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}
