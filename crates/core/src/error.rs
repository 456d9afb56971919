use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The statement, option or value is wrong.
    Invalid,
    NotFound,
    AlreadyExists,
    Unauthenticated,
    Denied,
    Throttled,
    /// Past a stated limit of size.
    TooLarge,
    /// No reply came from a service.
    Unreachable,
    /// A service is failing.
    Unavailable,
    /// A file or reply is damaged.
    Corrupt,
    /// It is well formed, but uses a feature that we do not have.
    Unsupported,
    /// Another writer got there first, and nothing was changed.
    Conflict,
    /// A write may or may not have taken effect.
    UnknownOutcome,
    Cancelled,
    Internal,
}

impl ErrorKind {
    const NAMES: [(Self, &str); 15] = [
        (Self::Invalid, "invalid"),
        (Self::NotFound, "not_found"),
        (Self::AlreadyExists, "already_exists"),
        (Self::Unauthenticated, "unauthenticated"),
        (Self::Denied, "denied"),
        (Self::Throttled, "throttled"),
        (Self::TooLarge, "too_large"),
        (Self::Unreachable, "unreachable"),
        (Self::Unavailable, "unavailable"),
        (Self::Corrupt, "corrupt"),
        (Self::Unsupported, "unsupported"),
        (Self::Conflict, "conflict"),
        (Self::UnknownOutcome, "unknown_outcome"),
        (Self::Cancelled, "cancelled"),
        (Self::Internal, "internal"),
    ];

    /// As clients see it.
    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(kind, _)| *kind == self).map_or("internal", |(_, name)| name)
    }

    pub fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|(_, own)| *own == name).map_or(Self::Internal, |(kind, _)| *kind)
    }
}

/// A place in a statement. Lines and columns count characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The message names the object and the cause; the hint gives the next step.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    pub position: Option<Position>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, position: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn already_exists(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::AlreadyExists, message)
    }

    pub fn corrupt(cause: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, cause.to_string())
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the statement was cancelled")
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(ErrorKind::Internal, cause.to_string())
    }

    /// What a panic becomes. Its own message could quote data.
    pub fn crashed() -> Self {
        Self::internal("an internal error stopped the statement")
            .hint("Run it again with LAKEMOOR_DEBUG=1, and report what it prints.")
    }

    /// One of ours that a library has wrapped in its own.
    pub fn within<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |cause| cause.source()).find_map(|cause| cause.downcast_ref())
    }

    pub fn is_outage(&self) -> bool {
        matches!(self.kind, ErrorKind::Unreachable | ErrorKind::Unavailable)
    }

    /// Puts the object or the step in front of the cause.
    #[must_use]
    pub fn context(mut self, context: impl Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Gives the next step, unless a more specific one is already there.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint.get_or_insert_with(|| hint.into());
        self
    }

    /// Hints at the candidate nearest to `name`, if one is near.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        match crate::names::nearest(name, candidates) {
            Some(near) => self.hint(format!("Did you mean \"{}\"?", near.as_ref())),
            None => self,
        }
    }

    /// Gives the place, unless a more specific one is already there.
    #[must_use]
    pub fn at(mut self, position: Option<Position>) -> Self {
        self.position = self.position.or(position);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nHint: {hint}"))
    }
}

impl std::error::Error for Error {}

/// An error and its causes on one line. Libraries often keep the useful part at the end of the chain.
pub fn describe_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Turns "not found" into `None`.
pub fn found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
