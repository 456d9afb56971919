use crate::SecretString;

/// Who runs a statement.
#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub roles: Vec<String>,
    /// What they are to catalogs with `session_bearer`.
    pub bearer: Option<SecretString>,
    /// They started this process, rather than logged in to it.
    pub is_local: bool,
}

impl Caller {
    pub const ADMIN: &str = "admin";

    /// The user of the embedded shell.
    pub fn local() -> Self {
        let bearer = crate::environment(&["LAKEMOOR_TOKEN"]).map(Into::into);
        Self { name: Self::ADMIN.to_owned(), roles: vec![Self::ADMIN.to_owned()], bearer, is_local: true }
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own == role)
    }

    pub fn is_admin(&self) -> bool {
        self.has_role(Self::ADMIN)
    }
}
