//! What a session may do with a catalog, and how much it may hold.

use std::sync::Arc;

use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_registry::{NamedCatalog, Origin};

use crate::Session;
use crate::catalogs::Mounted;

/// Of attachments, and of secrets, in a session on a server.
const MAX_OBJECTS: usize = 100;

pub(super) fn external(catalog: Mounted) -> Result<Arc<NamedCatalog>> {
    match catalog {
        Mounted::External(catalog) => Ok(catalog),
        other => Err(Error::new(
            ErrorKind::Denied,
            format!("catalog {} is built in, and cannot be changed like this", other.name()),
        )),
    }
}

impl Session {
    /// Every change to a catalog starts here.
    pub(super) fn writable(&self, catalog: Mounted) -> Result<Arc<NamedCatalog>> {
        let catalog = external(catalog)?;
        if catalog.origin == Origin::Attached || self.user().caller.is_admin() {
            return Ok(catalog);
        }
        let message = format!("catalog {} is shared, and read-only for a user who is not an admin", catalog.name());
        Err(Error::new(ErrorKind::Denied, message).hint("CREATE TEMPORARY TABLE, or ATTACH a catalog of your own."))
    }

    pub(super) fn check_manages(&self, catalog: &NamedCatalog, verb: &str) -> Result<()> {
        let is_own =
            matches!(catalog.origin, Origin::Attached | Origin::Discovered) || catalog.definition.uses_session_bearer();
        match is_own || self.user().caller.is_admin() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Denied,
                format!("catalog {} is shared, so only an admin may {verb} it", catalog.name()),
            )),
        }
    }

    pub(super) fn check_room(&self, what: &str, held: usize) -> Result<()> {
        match held < MAX_OBJECTS || self.user().caller.is_local {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::TooLarge, format!("a session holds at most {MAX_OBJECTS} {what}"))
                .hint("Remove one first.")),
        }
    }

    /// `added` is the bytes of the rows that are about to join the scratch tables.
    pub(super) fn check_scratch_size(&self, added: usize) -> Result<()> {
        let (limit, held) =
            (self.engine.max_scratch_size, self.state.lock().scratch.values().map(|table| table.bytes).sum::<usize>());
        if held + added <= limit || self.user().caller.is_local {
            return Ok(());
        }
        let message =
            format!("the session's scratch tables would take more than max_scratch_size, which is {limit} bytes");
        Err(Error::new(ErrorKind::TooLarge, message).hint("DROP one, or write to a catalog."))
    }
}
