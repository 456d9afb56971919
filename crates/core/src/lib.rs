//! What every other crate shares: names, secrets, options and the error type.

mod error;
pub mod names;
pub mod options;
mod renewing;
mod secret;

pub use error::{Error, ErrorKind, Position, Result, describe_causes};
pub use names::{Namespace, TableName};
pub use renewing::{Lease, Renewing};
pub use secret::{MASK, SecretString, is_sensitive_key, mask_urls};

/// The key of the field metadata that marks a UUID column, which is text in queries.
pub const UUID_MARK: &str = "lakemoor.uuid";

/// Receives messages that the user should see although the statement goes on.
pub type Notify = std::sync::Arc<dyn Fn(String) + Send + Sync>;
