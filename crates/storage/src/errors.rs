//! What the object stores report, as our errors.

use lakemoor_core::{Error, ErrorKind, describe_causes, mask_urls};

/// Takes one of our errors through an object store, for [`classify`] to find.
pub fn carried(error: Error) -> object_store::Error {
    object_store::Error::Generic { store: "storage", source: Box::new(error) }
}

pub fn invalid(error: impl ToString) -> Error {
    Error::invalid(error.to_string())
}

pub fn classify(error: &object_store::Error) -> Error {
    use object_store::Error as Store;
    if let Some(ours) = Error::within(error) {
        return ours.clone().hint("Check the catalog's storage credentials.");
    }
    // A query may hold a signature, and an XML reply the signed request with its session token.
    let text = mask_urls(&describe_causes(error));
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let cause = match (element("Code"), element("Message")) {
        (Some(code), message) => {
            format!("{code}: {}", message.and_then(|text| text.lines().next()).unwrap_or_default())
        }
        _ => text.lines().next().unwrap_or_default().to_owned(),
    };
    match (error, element("Code")) {
        (_, Some("NoSuchBucket" | "ContainerNotFound")) => Error::not_found(cause),
        (Store::NotFound { .. }, _) => Error::not_found("the file does not exist")
            .hint("If it was deleted or moved, restore it, or read an earlier snapshot with FOR VERSION AS OF."),
        (Store::Unauthenticated { .. }, _) | (_, Some("ExpiredToken" | "InvalidToken" | "TokenRefreshRequired")) => {
            Error::new(ErrorKind::Unauthenticated, cause)
        }
        // A failed listing comes without its status.
        (Store::PermissionDenied { .. }, _)
        | (_, Some("AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch"))
        | (_, Some("AuthenticationFailed" | "AuthorizationFailure" | "AuthorizationPermissionMismatch")) => {
            Error::new(ErrorKind::Denied, cause)
        }
        (_, Some("SlowDown" | "ServerBusy")) => Error::new(ErrorKind::Throttled, cause),
        _ if text.contains("AccessControlException") => Error::new(ErrorKind::Denied, cause),
        _ if text.contains("token request") => Error::new(ErrorKind::Unauthenticated, cause),
        _ => Error::new(ErrorKind::Unavailable, cause),
    }
}
