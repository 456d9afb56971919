//! Turns locations into bytes: object stores, their credentials, and the cache of immutable metadata.

mod cache;
mod credentials;
mod location;
mod s3;
mod storage;

pub use cache::{MetadataCache, Weighed};
pub use credentials::{Grant, Vendor};
pub use location::{join, local_path};
pub use s3::S3Settings;
pub use storage::{FileWriter, IoCounts, Storage};
