use std::fmt;
use std::sync::Arc;

use zeroize::Zeroizing;

/// Stands in for a credential wherever text is shown or kept.
pub const MASK: &str = "***";

/// Text that cannot be printed. Clones share one copy, which is zeroized with the last of them.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretString(Arc<Zeroizing<String>>);

impl SecretString {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Masks this secret in a service's reply, which may echo what it was sent.
    pub fn scrub(&self, text: &str) -> String {
        if self.0.is_empty() { text.to_owned() } else { text.replace(self.expose(), MASK) }
    }
}

impl<S: Into<String>> From<S> for SecretString {
    fn from(text: S) -> Self {
        Self(Arc::new(Zeroizing::new(text.into())))
    }
}

impl fmt::Debug for SecretString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// Whether the value of a free-form property with this key may be a credential.
pub fn is_sensitive_key(key: &str) -> bool {
    let key = key.to_lowercase().replace(['-', '.'], "_");
    ["secret", "token", "passw", "credential", "access_key", "account_key", "api_key", "private_key", "authorization"]
        .iter()
        .any(|word| key.contains(word))
}

/// Masks the user information and the query of every URL in `text`.
pub fn mask_urls(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        let (url, tail) = after.split_at(after.find([' ', '\n', '\'', '"']).unwrap_or(after.len()));
        masked.extend([before, "://"]);
        // In Azure's locations, the container stands where a user would.
        let has_container = ["abfs", "abfss", "wasb", "wasbs", "az"].iter().any(|scheme| before.ends_with(scheme));
        // A password may hold an unescaped slash, so a colon anywhere before the last @ counts.
        let address = match url.rsplit_once('@') {
            Some((user, address)) if user.contains(':') || !(user.contains('/') || has_container) => {
                masked.extend([MASK, "@"]);
                address
            }
            _ => url,
        };
        match address.split_once('?') {
            Some((path, _)) => masked.extend([path, "?", MASK]),
            None => masked.push_str(address),
        }
        rest = tail;
    }
    masked + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_not_printed() {
        let secret = SecretString::from("hunter2");
        assert_eq!(format!("{secret:?}"), MASK);
        assert_eq!(secret.scrub("bad token hunter2"), "bad token ***");
    }

    #[test]
    fn credentials_in_urls_are_masked() {
        assert_eq!(mask_urls("abfss://c@a.dfs.core.windows.net/t?sig=x"), "abfss://c@a.dfs.core.windows.net/t?***");
        assert_eq!(mask_urls("'http://ana:p/w@host/x' y"), "'http://***@host/x' y");
        assert_eq!(mask_urls("https://host/x?sig=abc and s3://b/a@b"), "https://host/x?*** and s3://b/a@b");
    }
}
