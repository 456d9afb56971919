//! A catalog as the HTTP API gives it: JSON, with its credentials among its options.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use lakemoor_catalog::DatabaseUrl;
use lakemoor_core::options::{OptionSpec, OptionType, Options, RawValue, normalize_key};
use lakemoor_core::{Error, Result, SecretString, names};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use zeroize::Zeroizing;

use crate::state::{Key, Row};
use crate::{CatalogDefinition, CatalogKind, Schedule, Secret, SecretKind};

pub type Json = Map<String, Value>;

const MAX_NAME_CHARS: usize = 253;
const KEYS: [&str; 7] = ["name", "type", "location", "options", "schemas", "refresh", "governance"];
/// Among the credentials, a location that holds a password.
const LOCATION: &str = "location";
/// They change how we use a catalog, and not what we send to it.
const LOCAL_OPTIONS: [&str; 2] = ["read_only", "max_staleness"];

/// What serializes is what may be shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    r#type: String,
    pub location: String,
    pub options: BTreeMap<String, Value>,
    /// `None` for one that could not be decrypted.
    #[serde(with = "keys_only")]
    pub credentials: BTreeMap<String, Option<SecretString>>,
    pub schemas: Option<Vec<String>>,
    refresh: Option<Json>,
}

mod keys_only {
    use super::*;

    type Credentials = BTreeMap<String, Option<SecretString>>;

    pub fn serialize<S: serde::Serializer>(credentials: &Credentials, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(credentials.keys())
    }

    pub fn deserialize<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<Credentials, D::Error> {
        Ok(Vec::<String>::deserialize(deserializer)?.into_iter().map(|key| (key, None)).collect())
    }
}

/// Whether the option decides who receives the catalog's credentials.
pub(crate) fn is_address(key: &str) -> bool {
    ["endpoint", "_url", "azure_account", "tenant_id", "ca_cert"].iter().any(|part| key.contains(part))
}

fn must_be(key: &str, expected: &str) -> Error {
    Error::invalid(format!("\"{key}\" must be {expected}"))
}

fn raw(key: &str, value: &Value) -> Result<RawValue> {
    let scalar = |value: &Value| match value {
        Value::String(text) => Ok(text.into()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string().into()),
        _ => Err(must_be(key, "text, a number, true or false")),
    };
    value.as_array().map_or_else(
        || scalar(value).map(RawValue::One),
        |items| items.iter().map(scalar).try_collect().map(RawValue::Many),
    )
}

impl Schedule {
    pub fn from_json(json: &Json) -> Result<Self> {
        let mut options = Options::default();
        for (key, value) in json.iter().filter(|(_, value)| !value.is_null()) {
            options.set(Self::OPTIONS, key, raw(key, value)?)?;
        }
        Self::new(&options)
    }
}

fn schema_list(value: &Value) -> Result<Option<Vec<String>>> {
    let invalid = || must_be("schemas", "a list of at least one name, or null for all");
    let names = match value {
        Value::Null => return Ok(None),
        Value::String(text) => text.split(',').map(|name| name.trim().to_owned()).collect(),
        list => Vec::<String>::deserialize(list).map_err(|_| invalid())?,
    };
    let is_valid = !names.is_empty() && !names.iter().any(String::is_empty);
    is_valid.then(|| Some(names.into_iter().unique().collect())).ok_or_else(invalid)
}

impl Registration {
    pub fn id(&self) -> String {
        names::catalog_id(&self.name)
    }

    pub fn kind(&self) -> Result<CatalogKind> {
        CatalogKind::named(&self.r#type).map_err(|error| {
            if self.r#type.is_empty() { Error { message: "\"type\" is missing".into(), ..error } } else { error }
        })
    }

    pub fn check_name(&self) -> Result<()> {
        let is_allowed = |c: char| c.is_alphanumeric() || "-._ ".contains(c);
        let is_valid = self.name.chars().all(is_allowed) && self.name.contains(char::is_alphanumeric);
        match is_valid && self.name.chars().count() <= MAX_NAME_CHARS {
            true => Ok(()),
            false => Err(must_be(
                "name",
                "1 to 253 letters, digits, hyphens, dots, spaces and underscores, with a letter or a digit among them",
            )),
        }
    }

    /// Errors quote no value, since any may be a credential in the wrong place.
    pub fn changed_by(&self, changes: &Json) -> Result<Self> {
        if let Some(key) = changes.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(Error::invalid(format!("unknown key \"{key}\""))
                .suggest(key, KEYS)
                .hint(format!("The keys are: {}.", KEYS.join(", "))));
        } else if changes.get("governance").is_some_and(|value| !value.is_null()) {
            return Err(Error::unsupported("\"governance\" is not supported yet"));
        }
        let text = |key| {
            changes.get(key).map(|value| value.as_str().map(str::trim).ok_or_else(|| must_be(key, "text"))).transpose()
        };
        let object = |key| {
            changes
                .get(key)
                .map(|value| Option::<Json>::deserialize(value).map_err(|_| must_be(key, "an object")))
                .transpose()
        };
        let (mut new, mut given) = (self.clone(), Vec::new());
        new.name = text("name")?.unwrap_or(&self.name).to_owned();
        new.r#type = text("type")?.map_or(self.r#type.clone(), normalize_key);
        let kind = new.kind()?;
        if new.r#type != self.r#type {
            (new.location, new.options, new.credentials) = Default::default();
        }
        let location = if changes.get(LOCATION).is_some_and(Value::is_null) { Some("") } else { text(LOCATION)? };
        if let Some(location) = location.filter(|location| *location != new.location) {
            new.location =
                if kind == CatalogKind::Jdbc { DatabaseUrl::without_password(location) } else { location.to_owned() };
            new.set_credential(LOCATION, (new.location != location).then(|| location.into()));
            given.push(LOCATION);
        }
        for (key, value) in object("options")?.flatten().unwrap_or_default() {
            let key = new.set_option(kind, &key, value)?;
            if given.contains(&key) {
                return Err(Error::invalid(format!("option \"{key}\" is given twice")).hint("Remove one of them."));
            }
            given.push(key);
        }
        if let Some(schemas) =
            changes.get("schemas").filter(|schemas| !(schemas.is_null() && given.contains(&"schemas")))
        {
            new.schemas = schema_list(schemas)?;
        }
        new.refresh = object("refresh")?.unwrap_or(new.refresh);
        new.check_credentials(self, &given).map(|()| new)
    }

    fn set_credential(&mut self, key: &str, value: Option<SecretString>) {
        match value {
            Some(value) => self.credentials.insert(key.to_owned(), Some(value)),
            None => self.credentials.remove(key),
        };
    }

    /// Returns the key in its usual spelling. Null and empty text remove the option.
    fn set_option(&mut self, kind: CatalogKind, key: &str, value: Value) -> Result<&'static str> {
        let table = [kind.options(), kind.inline_secrets().flat_map(SecretKind::inline_options).collect()].concat();
        let spec = OptionSpec::find(&table, key)?;
        let value = Some(value).filter(|value| !value.is_null() && value != "");
        let mut checked = Options::default();
        value.iter().try_for_each(|value| checked.set(&table, key, raw(key, value)?))?;
        match value {
            _ if spec.key == "schemas" => self.schemas = schema_list(&value.unwrap_or_default())?,
            _ if spec.kind == OptionType::Credential => self.set_credential(spec.key, checked.credential(spec.key)),
            Some(value) => {
                drop(self.options.insert(spec.key.to_owned(), checked.flag(spec.key).map_or(value, Value::Bool)))
            }
            None => drop(self.options.remove(spec.key)),
        }
        Ok(spec.key)
    }

    /// Whoever edits a catalog must not be able to send a credential that they do not know to a server of their choice.
    fn check_credentials(&self, old: &Self, given: &[&str]) -> Result<()> {
        let addresses = |of: &Self| of.options.clone().into_iter().filter(|(key, _)| is_address(key)).collect_vec();
        let has_moved = self.location != old.location || addresses(self) != addresses(old);
        let missing = self
            .credentials
            .iter()
            .filter(|(key, value)| value.is_none() || has_moved && !given.contains(&key.as_str()));
        let keys = missing.map(|(key, _)| key).join(", ");
        let cause = if has_moved { "an address has changed" } else { "the stored credentials cannot be decrypted" };
        match keys.is_empty() {
            true => Ok(()),
            false => Err(Error::invalid(format!("{cause}, so these credentials must be entered again: {keys}"))
                .hint("Give each of them again, or remove it with null.")),
        }
    }

    pub fn connects_like(&self, other: &Self) -> bool {
        let sent = |of: &Self| {
            of.options.clone().into_iter().filter(|(key, _)| !LOCAL_OPTIONS.contains(&key.as_str())).collect_vec()
        };
        (&self.r#type, &self.location, &self.credentials, sent(self))
            == (&other.r#type, &other.location, &other.credentials, sent(other))
    }

    /// `shared` are the secrets of the configuration, and relative paths start at `home`.
    pub fn define(&self, shared: &[Arc<Secret>], home: &Path) -> Result<CatalogDefinition> {
        let (kind, mut options) = (self.kind()?, Options::default());
        let (table, mut inline) = (kind.options(), Vec::new());
        let open = self.options.iter().map(|(key, value)| Ok((key.as_str(), raw(key, value)?)));
        let hidden = self.credentials.iter().filter(|(key, _)| *key != LOCATION);
        let hidden = hidden.filter_map(|(key, value)| Some(Ok((key.as_str(), RawValue::One(value.clone()?)))));
        let schemas =
            self.schemas.iter().map(|names| Ok(("schemas", RawValue::Many(names.iter().map(Into::into).collect()))));
        for (key, value) in open.chain(hidden).chain(schemas).collect::<Result<Vec<_>>>()? {
            match table.iter().any(|spec| spec.key == key) {
                true => options.set(&table, key, value)?,
                false => inline.push((key, value)),
            }
        }
        let secret = match (options.text("secret"), inline.first()) {
            (None, None) => None,
            (None, Some(_)) => Some(Arc::new(self.inline_secret(kind, inline, home)?)),
            (Some(_), Some((key, _))) => {
                return Err(
                    Error::invalid(format!("options \"secret\" and \"{key}\" do not go together")).hint("Keep one.")
                );
            }
            // The name is not quoted, because people put the credential itself here.
            (Some(name), None) => Some(shared.iter().find(|secret| secret.name == name).cloned().ok_or_else(|| {
                Error::invalid("option \"secret\": secret not found")
                    .hint("It must be the name of a [secrets.NAME] section of the configuration.")
            })?),
        };
        let location =
            self.credentials.get(LOCATION).and_then(Option::as_ref).map_or(&*self.location, SecretString::expose);
        let mut definition = CatalogDefinition::new(self.name.clone(), kind, location, options, secret, Some(home))?;
        definition.check_endpoints()?;
        definition.schedule = self.schedule()?;
        Ok(definition)
    }

    pub fn schedule(&self) -> Result<Option<Schedule>> {
        self.refresh.as_ref().map(Schedule::from_json).transpose().map_err(|error| error.context("refresh"))
    }

    /// Its keys tell its type.
    fn inline_secret(&self, kind: CatalogKind, given: Vec<(&str, RawValue)>, home: &Path) -> Result<Secret> {
        let has_all =
            |secret: &SecretKind| given.iter().all(|(key, _)| secret.inline_options().any(|spec| spec.key == *key));
        let secret = kind.inline_secrets().find(has_all).ok_or_else(|| {
            let keys = given.iter().map(|(key, _)| key).join(", ");
            Error::invalid(format!("the options {keys} belong to different kinds of login")).hint("Keep those of one.")
        })?;
        if let Some(key) = secret.required_keys().iter().find(|key| given.iter().all(|(own, _)| own != *key)) {
            return Err(Error::invalid(format!("option \"{}\" needs \"{key}\"", given[0].0)));
        }
        let mut options = Options::default();
        given.into_iter().try_for_each(|(key, value)| options.set(&secret.options(), key, value))?;
        Secret::new("given with the catalog".into(), secret, &options, Some(home))
    }

    pub fn to_row(&self, key: &Key) -> Result<Row> {
        let settings = serde_json::to_string(self).map_err(Error::internal)?;
        let values: BTreeMap<_, _> =
            self.credentials.iter().filter_map(|(name, value)| Some((name, value.as_ref()?.expose()))).collect();
        let plain = Zeroizing::new(serde_json::to_vec(&values).map_err(Error::internal)?);
        let credentials = (!values.is_empty()).then(|| key.seal(&plain, &settings)).transpose()?;
        Ok(Row { id: self.id(), is_registered: true, settings, credentials })
    }

    /// Without the values of its credentials.
    pub fn from_row(row: &Row) -> Result<Self> {
        serde_json::from_str(&row.settings)
            .map_err(|error| Error::corrupt(error).context(format!("the stored catalog {}", row.id)))
    }

    pub fn decrypt(&mut self, row: &Row, key: &Key) -> Result<()> {
        let Some(sealed) = &row.credentials else { return Ok(()) };
        let plain = key.open(sealed, &row.settings).map_err(|error| {
            error
                .context("its credentials cannot be decrypted")
                .hint("Restore LAKEMOOR_STATE_KEY or state.key, or edit the catalog and enter them again.")
        })?;
        let values: BTreeMap<String, String> =
            serde_json::from_slice(&plain).map_err(|_| Error::corrupt("its credentials are damaged"))?;
        self.credentials = values.into_iter().map(|(name, value)| (name, Some(value.into()))).collect();
        Ok(())
    }

    /// A catalog from the configuration file, to be shown.
    pub fn describing(definition: &CatalogDefinition) -> Self {
        let (options, kind) = (&definition.options, definition.kind);
        let mut shown = Self { name: definition.name.clone(), r#type: kind.name().to_owned(), ..Self::default() };
        let location = definition.location.expose();
        shown.location =
            if kind == CatalogKind::Jdbc { DatabaseUrl::without_password(location) } else { location.to_owned() };
        shown.credentials.extend((shown.location != location).then(|| (LOCATION.to_owned(), None)));
        for OptionSpec { key, kind, .. } in kind.options() {
            let text = options
                .string(key)
                .or_else(|| options.duration(key).map(|time| humantime::format_duration(time).to_string()));
            match text.map(Value::String).or(options.flag(key).map(Value::Bool)) {
                Some(_) if kind == OptionType::Credential => drop(shown.credentials.insert(key.to_owned(), None)),
                value => shown.options.extend(value.map(|value| (key.to_owned(), value))),
            }
        }
        Self { schemas: options.list("schemas").map(<[_]>::to_vec), ..shown }
    }
}
