//! What handlers take from a request: its user, and then its body.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use lakemoor_core::{Caller, Error, ErrorKind, Result};
use lakemoor_engine::User;
use serde::de::DeserializeOwned;

use super::Failure;
use crate::execution::Call;
use crate::listen::Visitor;

/// Someone who has logged in.
pub struct Client {
    pub visitor: Arc<Visitor>,
    pub user: Arc<User>,
}

pub struct Admin(pub Client);

/// JSON, whatever its content type says. No body at all stands for `{}`.
pub struct Sent<T>(pub T);

#[derive(Clone)]
pub struct UnreadBody(pub Arc<AtomicBool>);

fn visitor_of(extensions: &http::Extensions) -> Result<Arc<Visitor>> {
    extensions.get().cloned().ok_or_else(|| Error::internal("the request has no connection"))
}

impl Client {
    pub fn caller(&self) -> &Caller {
        &self.user.caller
    }

    /// In the session with this id, or in a new one.
    pub fn call(&self, session: Option<&str>) -> Result<Call> {
        let (server, user) = (&self.visitor.server, &self.user);
        let lease = session.map_or_else(|| server.sessions.open(user), |id| server.sessions.resume(user, id))?;
        Ok(Call::new(server, lease, self.visitor.peer))
    }
}

impl FromRequestParts<()> for Client {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self, Failure> {
        let visitor = visitor_of(&parts.extensions)?;
        Ok(Self { user: visitor.log_in(&parts.headers).await?.user, visitor })
    }
}

impl FromRequestParts<()> for Admin {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &()) -> Result<Self, Failure> {
        let client = Client::from_request_parts(parts, &()).await?;
        match client.caller().is_admin() {
            true => Ok(Self(client)),
            false => Err(Error::new(ErrorKind::Denied, "only the role admin may manage catalogs").into()),
        }
    }
}

/// A body, with an example for whoever gets it wrong.
pub trait Example: DeserializeOwned {
    const EXAMPLE: &str;
}

impl<T: Example> FromRequest<()> for Sent<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &()) -> Result<Self, Failure> {
        let unread = request.extensions().get::<UnreadBody>().cloned();
        let (server, body) = (visitor_of(request.extensions())?.server.clone(), request.into_body());
        server.check_size(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let limits = &server.limits;
        let body =
            tokio::time::timeout(limits.client_timeout, axum::body::to_bytes(body, limits.max_statement_size)).await;
        let body = body.map_err(|_| Error::invalid("the request's body did not arrive within client_timeout"))?;
        let body = body.map_err(|_| server.too_large())?;
        unread.iter().for_each(|unread| unread.0.store(false, Relaxed));
        let mut json = serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { &body });
        // The parser's own message may quote a credential.
        let invalid = |key: String, error: &serde_json::Error| {
            let key = if error.is_data() && key != "." { format!(", key \"{key}\"") } else { String::new() };
            Error::invalid(format!(
                "the request's body is not valid, at line {}, column {}{key}",
                error.line(),
                error.column()
            ))
            .hint(format!("Send JSON such as {}.", T::EXAMPLE))
        };
        let value = serde_path_to_error::deserialize(&mut json)
            .map_err(|error| invalid(error.path().to_string(), error.inner()))?;
        Ok(json.end().map(|()| Self(value)).map_err(|error| invalid(".".into(), &error))?)
    }
}
