//! A session's own catalogs and secrets.

use std::sync::Arc;

use itertools::Itertools;
use lakemoor_core::options::{OptionSpec, Options, RawValue};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, names};
use lakemoor_registry::{CatalogDefinition, CatalogKind, NamedCatalog, Origin, Secret, SecretKind};

use crate::Session;
use crate::catalogs::Mounted;
use crate::sql::{TypedOption, quote_name};

/// Takes `TYPE` out of the options, and checks the rest against that type's table.
fn check_options<K: Copy>(
    typed: Vec<TypedOption>,
    kind_named: fn(&str) -> Result<K>,
    table_of: fn(K) -> Vec<OptionSpec>,
) -> Result<(K, Options)> {
    let (types, rest): (Vec<_>, Vec<_>) = typed.into_iter().partition(|option| option.key.eq_ignore_ascii_case("type"));
    let [TypedOption { value: RawValue::One(name), position, .. }] = &types[..] else {
        return Err(Error::invalid("the options must have one TYPE"));
    };
    let kind = kind_named(name.expose()).map_err(|error| error.at(*position))?;
    let (mut options, table) = (Options::default(), table_of(kind));
    for option in rest {
        options.set(&table, &option.key, option.value).map_err(|error| error.at(option.position))?;
    }
    Ok((kind, options))
}

impl Session {
    /// The shared ones, and then the session's.
    pub(crate) fn secrets(&self) -> Vec<Arc<Secret>> {
        self.user().secrets.iter().chain(&self.state.lock().secrets).cloned().collect()
    }

    fn secret(&self, name: &str) -> Result<Arc<Secret>> {
        let secrets = self.secrets();
        secrets.iter().find(|secret| secret.name == name).cloned().ok_or_else(|| {
            Error::not_found(format!("secret \"{name}\" not found"))
                .suggest(name, secrets.iter().map(|secret| &secret.name))
                .hint("Make it with CREATE SECRET.")
        })
    }

    pub(super) fn create_secret(&self, name: String, or_replace: bool, options: Vec<TypedOption>) -> Result<()> {
        let secret = check_options(options, SecretKind::named, SecretKind::options)
            .and_then(|(kind, options)| Secret::new(name.clone(), kind, &options, None));
        let secret = Arc::new(secret.map_err(|error| error.context(format!("secret \"{name}\"")))?);
        let Ok(old) = self.secret(&name) else {
            let held = self.state.lock().secrets.len();
            self.check_room("secrets", held)?;
            self.state.lock().secrets.push(secret);
            return Ok(());
        };
        if !or_replace {
            return Err(Error::already_exists(format!("secret \"{name}\" already exists"))
                .hint("Use CREATE OR REPLACE SECRET."));
        }
        self.check_own(&name)?;
        // Attached catalogs move to the new secret, which is how a token is rotated.
        let mut state = self.state.lock();
        let reattach = |catalog: &Arc<NamedCatalog>| match &catalog.definition.secret {
            Some(used) if Arc::ptr_eq(used, &old) => Ok(Arc::new(NamedCatalog::new(
                catalog.definition.with_secret(secret.clone())?,
                Origin::Attached,
                self.engine.cache.clone(),
            ))),
            _ => Ok(catalog.clone()),
        };
        state.attached = state.attached.iter().map(reattach).collect::<Result<_>>()?;
        state.secrets.retain(|other| other.name != name);
        state.secrets.push(secret);
        Ok(())
    }

    fn check_own(&self, name: &str) -> Result<()> {
        match self.user().secrets.iter().any(|shared| shared.name == name) {
            true => Err(Error::new(ErrorKind::Denied, format!("secret \"{name}\" is shared"))
                .hint("Change it in the configuration file.")),
            false => Ok(()),
        }
    }

    pub(super) fn drop_secret(&self, name: &str) -> Result<()> {
        self.secret(name)?;
        self.check_own(name)?;
        let mut state = self.state.lock();
        let uses_it =
            |catalog: &&Arc<NamedCatalog>| catalog.definition.secret.as_ref().is_some_and(|secret| secret.name == name);
        let users = state.attached.iter().filter(uses_it).map(|catalog| catalog.name()).join(", ");
        if !users.is_empty() {
            return Err(Error::invalid(format!("secret \"{name}\" is referenced by attached catalogs: {users}"))
                .hint("DETACH them first."));
        }
        state.secrets.retain(|secret| secret.name != name);
        Ok(())
    }

    fn check_name_is_free(&self, name: &str) -> Result<()> {
        for catalog in self.catalogs() {
            let is_attached = matches!(&catalog, Mounted::External(catalog) if catalog.origin == Origin::Attached);
            if is_attached && catalog.name() == name {
                return Err(Error::already_exists(format!("catalog \"{name}\" is already attached"))
                    .hint(format!("DETACH {} first, or choose another name.", quote_name(name))));
            } else if !is_attached && names::catalog_id(catalog.name()) == names::catalog_id(name) {
                let message = format!(
                    "the name \"{name}\" is taken: catalog \"{}\" is already attached for every session",
                    catalog.name()
                );
                return Err(Error::already_exists(message).hint("You cannot DETACH it, so choose another name."));
            }
        }
        Ok(())
    }

    pub(super) async fn attach(&self, location: &str, name: String, options: Vec<TypedOption>) -> Result<()> {
        self.check_name_is_free(&name)?;
        let (user, held) = (self.user(), self.state.lock().attached.len());
        self.check_room("attachments", held)?;
        let definition =
            check_options(options, CatalogKind::named, CatalogKind::options).and_then(|(kind, options)| {
                let secret = options.text("secret").map(|secret| self.secret(secret)).transpose()?;
                let definition = CatalogDefinition::new(name.clone(), kind, location, options, secret, None)?;
                match (definition.uses_session_bearer(), user.caller.is_local) {
                    (false, _) => Ok(definition.guarded(user.guard.clone())),
                    (true, true) => Ok(definition.as_caller(&user.caller)),
                    (true, false) => {
                        Err(Error::new(ErrorKind::Denied, "on a server, session_bearer is only for shared catalogs")
                            .hint("Give your token in a SECRET of type bearer."))
                    }
                }
            });
        let definition = definition.map_err(|error| error.context(format!("cannot attach \"{name}\"")))?;
        let catalog = NamedCatalog::new(definition, Origin::Attached, self.engine.cache.clone());
        catalog.check(&self.notify).await?;
        self.check_name_is_free(&name)?;
        self.state.lock().attached.push(Arc::new(catalog));
        Ok(())
    }

    pub(super) async fn refresh(&self, name: &str, schemas: &[Vec<String>]) -> Result<()> {
        let catalog = super::rights::external(self.catalog(name)?)?;
        self.check_manages(&catalog, "refresh")?;
        let schemas = schemas.iter().map(|levels| levels.join(".")).collect_vec();
        catalog.refresh(&self.user().caller.name, &schemas, &self.notify).await
    }

    pub(super) fn detach(&self, name: &str) -> Result<()> {
        let attached = self.state.lock().attached.clone();
        let Some(catalog) = names::find("catalog", name, &attached, |catalog| catalog.name())? else {
            let missing = format!("catalog \"{name}\" is not attached");
            return Err(match self.catalog(name) {
                Ok(_) => Error::invalid(format!("{missing} by this session"))
                    .hint("A built-in, configured or registered catalog cannot be detached."),
                Err(_) => Error::not_found(missing).suggest(name, attached.iter().map(|catalog| catalog.name())),
            });
        };
        let mut state = self.state.lock();
        state.attached.retain(|other| !Arc::ptr_eq(other, catalog));
        if state.catalog == catalog.name() {
            (state.catalog, state.namespace) = (self.engine.default_catalog.clone(), Namespace::parse("default"));
        }
        Ok(())
    }
}
