//! A database server's address, as libpq, MySQL's clients or JDBC spell it.

use std::net::IpAddr;
use std::path::PathBuf;

use lakemoor_core::{Error, Guard, MASK, Result, SecretString};
use percent_encoding::percent_decode_str;

use super::tls::TlsMode;
use crate::TlsFiles;

const PARAMETERS: &str = "user, password, sslmode, sslrootcert, sslcert, sslkey and, for PostgreSQL, currentSchema, application_name and channel_binding";
/// These settle how Java's drivers convert text and times, and a catalog holds only UTF-8 text.
const JAVA_PARAMETERS: [&str; 4] = ["useunicode", "characterencoding", "servertimezone", "allowpublickeyretrieval"];

#[derive(Clone, Debug)]
pub struct DatabaseUrl {
    pub(super) is_mysql: bool,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) database: String,
    pub(super) schema: Option<String>,
    pub(super) application: String,
    /// Whether the login must be tied to the TLS connection.
    pub(super) binds_channel: bool,
    pub(super) user: String,
    pub(super) password: Option<SecretString>,
    pub(super) tls_mode: TlsMode,
    pub(super) tls: TlsFiles,
    /// Where the user and the password come from, in words.
    pub(super) origin: String,
    pub guard: Guard,
}

impl DatabaseUrl {
    /// `login` is a secret's name, user and password. Errors quote nothing of the text, which may hold a password.
    pub fn parse(text: &str, login: Option<(&str, &str, &SecretString)>, mut tls: TlsFiles) -> Result<Self> {
        let malformed = || {
            Error::invalid(
                "the location must be a URL such as postgresql://host:5432/database or mysql://host/database",
            )
            .hint("Percent-encode the special characters of a password, or put it into a basic secret.")
        };
        let url = url::Url::parse(text.trim().trim_start_matches("jdbc:")).map_err(|_| malformed())?;
        // SQLAlchemy names its driver after a plus.
        let (is_mysql, default_port) = match url.scheme().split('+').next() {
            Some("postgresql" | "postgres") => (false, 5432),
            Some("mysql" | "mariadb") => (true, 3306),
            _ => return Err(malformed()),
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let database = url.path().trim_matches('/');
        // An unescaped password can make the parser take its pieces for the host and the path.
        let host = url
            .host_str()
            .filter(|_| !database.is_empty() && !database.contains(['@', '/', ';']) && url.fragment().is_none());
        let host = host.ok_or_else(malformed)?.trim_matches(['[', ']']).to_owned();
        let (mut user, mut password) = (decode(url.username()), url.password().map(decode));
        let (mut tls_mode, mut schema, mut certificate, mut key) = (None, None, None, None);
        let (mut binds_channel, mut application) = (false, "lakemoor".to_owned());
        for (name, value) in url.query_pairs() {
            let (name, value) = (name.to_lowercase().replace(['-', '_'], ""), value.into_owned());
            match (name.as_str(), value.to_lowercase().as_str()) {
                ("user", _) => user = value,
                ("password", _) => password = Some(value),
                ("sslmode", mode) => tls_mode = Some(TlsMode::named(mode)?),
                ("ssl" | "usessl", "false") => tls_mode = tls_mode.or(Some(TlsMode::Disable)),
                ("ssl", "true") => tls_mode = tls_mode.or(Some(TlsMode::VerifyFull)),
                ("usessl" | "requiressl", "true") => tls_mode = tls_mode.or(Some(TlsMode::Require)),
                ("sslrootcert", "system") => tls_mode = Some(TlsMode::VerifyFull),
                ("channelbinding", "require" | "prefer") if !is_mysql => {
                    binds_channel = value.eq_ignore_ascii_case("require")
                }
                ("applicationname", _) if !is_mysql => application = value,
                ("sslrootcert" | "sslca", _) => tls.ca_cert = tls.ca_cert.or(Some(value.into())),
                ("sslcert", _) => certificate = Some(PathBuf::from(value)),
                ("sslkey", _) => key = Some(PathBuf::from(value)),
                ("currentschema", _) if !is_mysql => schema = Some(value),
                (name, _) if JAVA_PARAMETERS.contains(&name) => {}
                // It may be the tail of a password.
                (name, value) => {
                    let shown = if value.is_empty()
                        || url.query().is_some_and(|query| query.to_lowercase().contains("password"))
                    {
                        String::new()
                    } else {
                        format!(" \"{name}\"")
                    };
                    return Err(Error::invalid(format!("the location has an unknown parameter{shown}"))
                        .hint(format!("The parameters are {PARAMETERS}.")));
                }
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err(Error::invalid("the location's sslcert and sslkey go together"));
        }
        tls.client = tls.client.or(certificate.zip(key));
        let tls_mode = match (tls_mode, &tls.ca_cert) {
            (None, Some(_)) => TlsMode::VerifyFull,
            // As in libpq: an authority that was named is never ignored.
            (Some(TlsMode::Prefer | TlsMode::Require), Some(_)) => TlsMode::VerifyCa,
            (mode, _) => mode.unwrap_or(TlsMode::Prefer),
        };
        let (user, password, origin) = match login {
            Some(_) if password.is_some() => {
                return Err(Error::invalid("the location holds a password, and so does the secret").hint("Keep one."));
            }
            Some((secret, user, password)) => (user.to_owned(), Some(password.clone()), format!("secret {secret}")),
            None if user.is_empty() => {
                return Err(Error::invalid("the location names no user").hint("Add one, or a SECRET of type basic."));
            }
            None => (user, password.map(Into::into), "the URL".to_owned()),
        };
        let (port, database) = (url.port().unwrap_or(default_port), decode(database));
        Ok(Self {
            is_mysql,
            host,
            port,
            database,
            schema,
            application,
            binds_channel,
            user,
            password,
            tls_mode,
            tls,
            origin,
            guard: Guard::default(),
        })
    }

    /// `text` as it is, if it holds no password.
    pub fn without_password(text: &str) -> String {
        let Ok(mut url) = url::Url::parse(text.trim().trim_start_matches("jdbc:")) else { return MASK.to_owned() };
        let is_password = |(name, _): &(String, String)| name.to_lowercase().replace(['-', '_'], "") == "password";
        let (hidden, others): (Vec<_>, Vec<_>) = url.query_pairs().into_owned().partition(is_password);
        if hidden.is_empty() && url.password().is_none() {
            return text.to_owned();
        } else if url.set_password(None).is_err() {
            return MASK.to_owned();
        }
        url.query_pairs_mut().clear().extend_pairs(others);
        url.as_str().trim_end_matches('?').to_owned()
    }

    pub(super) async fn resolve(&self) -> Result<Vec<IpAddr>> {
        Ok(self.guard.resolve(&self.host, Some(self.port)).await?.iter().map(|address| address.ip()).collect())
    }

    /// Without the user and the password.
    pub fn address(&self) -> String {
        format!(
            "{}://{}:{}/{}",
            if self.is_mysql { "mysql" } else { "postgresql" },
            self.host,
            self.port,
            self.database
        )
    }

    pub fn origin(&self) -> String {
        format!("user {}, from {}", self.user, self.origin)
    }

    /// The server's refusal, in its own words.
    pub(super) fn refusal(&self, kind: lakemoor_core::ErrorKind, said: &str) -> Error {
        use lakemoor_core::ErrorKind::{Denied, Unauthenticated};
        let error = Error::new(kind, format!("{} answered: {said}", self.address()));
        let with_origin = || Error::new(kind, format!("{} (credentials: {})", error.message, self.origin()));
        match kind {
            Unauthenticated => with_origin().hint("Check the user and the password."),
            Denied => with_origin().hint("The user needs rights on iceberg_tables and iceberg_namespace_properties."),
            _ => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<DatabaseUrl> {
        DatabaseUrl::parse(text, None, TlsFiles::default())
    }

    #[test]
    fn each_clients_spelling_is_understood() {
        for text in ["jdbc:postgresql://h/d?user=u&password=p%40w", "postgres://u:p%40w@h:5432/d"] {
            let url = parse(text).unwrap();
            assert_eq!((url.address().as_str(), url.password.unwrap().expose()), ("postgresql://h:5432/d", "p@w"));
        }
        let url = parse("jdbc:mysql://u@h/d?sslMode=VERIFY_IDENTITY&useUnicode=true").unwrap();
        assert_eq!((url.port, url.tls_mode), (3306, TlsMode::VerifyFull));
    }

    #[test]
    fn no_piece_of_an_unescaped_password_is_shown() {
        for text in ["mysql://u:1/hunter2@h/d", "mysql://u:hunter2#x@h/d", "mysql://h/d?user=u&password=a&hunter2=b"] {
            assert!(!parse(text).unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }
}
