//! Turns locations into bytes: object stores, their credentials, and the caches of files that never change.

mod aws;
mod azure;
mod cache;
mod disk;
mod errors;
mod gcs;
mod location;
mod s3;
mod settings;
mod storage;
mod stores;
mod transport;
mod vended;
mod writer;

pub use aws::{AwsCredentials, AwsSettings, check_endpoint, is_aws_endpoint};
pub use azure::{AzureSettings, EntraTokens, TokenSource};
pub use cache::{CacheUse, MetadataCache, Weighed};
pub use disk::DiskCache;
pub use gcs::GcsSettings;
pub use location::{Cloud, join, local_path};
pub use s3::{S3Settings, is_region};
pub use settings::{Source, StorageSettings};
pub use storage::{FileInfo, IoCounts, Listing, Storage, fingerprint};
pub use transport::{SignedRequest, Signer, UnsignedRequest};
pub use vended::{Grant, Vendor};
pub use writer::FileWriter;
