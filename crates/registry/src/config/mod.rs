//! `lakemoor.toml`.

mod document;
mod server;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lakemoor_core::options::{OptionSpec, OptionType, Options, normalize_key, option};
use lakemoor_core::{Allowances, Error, Result, names};
use lakemoor_storage::Source;
use zeroize::Zeroizing;

use self::document::{Document, Entry};
pub use self::server::{AuthConfig, Limits, OidcConfig, UserConfig};
use crate::storage_options::{self, BLOCKS, Reader};
use crate::{CatalogDefinition, CatalogKind, Discovery, PathStorage, Schedule, Secret, SecretKind};

const SECTIONS: [&str; 9] = ["catalog", "catalogs", "secrets", "storage", "query", "cache", "auth", "attach", "server"];

#[derive(Debug, Default)]
pub struct Config {
    pub catalogs: Vec<CatalogDefinition>,
    pub secrets: Vec<Arc<Secret>>,
    /// `[storage]`, which serves the paths that no secret covers.
    pub storage: PathStorage,
    pub default_catalog: Option<String>,
    pub discovery: Option<Discovery>,
    pub auth: AuthConfig,
    pub allowances: Allowances,
    pub limits: Limits,
    /// In bytes. `None` leaves it to the disk's free space.
    pub disk_cache_size: Option<usize>,
}

impl Config {
    pub const BUILT_IN_CATALOGS: [&str; 3] = ["home", "system", "datafusion"];

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        Self::parse(path, &Zeroizing::new(text))
    }

    /// Connects to nothing. `path` is for errors, and relative paths start at its folder.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let document = Document { path, text };
        let root = document.parse()?;
        let mut sections = document.entries(&root);
        // Catalogs name secrets, and [query] names a catalog.
        sections.sort_by_key(|section| (section.key != "secrets", section.key == "query"));
        let (mut config, base) = (Self::default(), path.parent().unwrap_or(path));
        for section in &sections {
            match section.key.as_str() {
                "secrets" => section.table()?.iter().try_for_each(|secret| config.add_secret(secret, base))?,
                "catalogs" => section
                    .table()?
                    .iter()
                    .try_for_each(|at| config.add_catalog(at, &at.table()?, Some(at.name), None, base))?,
                "catalog" => config.add_catalog_section(section, base)?,
                "storage" => config.set_storage(section, base)?,
                "query" => config.set_query(section)?,
                "cache" => {
                    let options = options_in(section, &[option("disk_size", OptionType::SizeOrZero)])?;
                    config.disk_cache_size = options.number("disk_size");
                }
                "auth" => config.auth = AuthConfig::read(section, base)?,
                "attach" => config.allowances = server::read_allowances(section, base)?,
                "server" => config.limits = Limits::read(section)?,
                "policy" | "cluster" => {
                    return Err(section.locate(Error::unsupported("this section is not supported yet")));
                }
                key => {
                    return Err(section
                        .invalid("unknown section")
                        .suggest(key, SECTIONS)
                        .hint(format!("The sections are: {}.", SECTIONS.join(", "))));
                }
            }
        }
        Ok(config)
    }

    fn catalog_names(&self) -> Vec<&str> {
        self.catalogs.iter().map(|catalog| catalog.name.as_str()).chain(Self::BUILT_IN_CATALOGS).collect()
    }

    fn add_secret(&mut self, at: &Entry<'_>, base: &Path) -> Result<()> {
        let entries = at.table()?;
        let kind = required(at, &entries, &["type"])?;
        let kind = SecretKind::named(&kind.text()?).map_err(|error| kind.locate(error))?;
        let table =
            [&kind.options()[..], &[option("scope", OptionType::List), option("roles", OptionType::List)]].concat();
        let mut options = Options::default();
        set_all(&mut options, &table, entries.iter().filter(|entry| entry.key != "type"), "")?;
        required(at, &entries, &["scope"]).map_err(|error| {
            error.hint("A shared secret says where it may be sent, as in scope = \"https://catalog.example/\".")
        })?;
        self.secrets.push(Arc::new(
            Secret::new(at.name.to_owned(), kind, &options, Some(base)).map_err(|error| at.locate(error))?,
        ));
        Ok(())
    }

    /// `[catalog]` holds the `[[catalog.KIND]]` blocks, and any other keys are those of the catalog "main".
    fn add_catalog_section(&mut self, section: &Entry<'_>, base: &Path) -> Result<()> {
        let (lists, own): (Vec<_>, Vec<_>) = section.table()?.into_iter().partition(|entry| entry.blocks().is_some());
        for list in &lists {
            let kind = CatalogKind::named(list.name).map_err(|error| list.locate(error))?;
            list.blocks()
                .iter()
                .flatten()
                .try_for_each(|at| self.add_catalog(at, &at.table()?, None, Some(kind), base))?;
        }
        if let Some(single) =
            own.iter().find(|entry| entry.table().is_ok() && !entry.key.ends_with("_storage") && entry.key != "refresh")
        {
            return Err(single
                .invalid("it is not a block")
                .hint(format!("Write [[catalog.{0}]] for a kind, or [catalogs.{0}] for a name.", single.name)));
        } else if !own.is_empty() {
            self.add_catalog(section, &own, Some("main"), None, base)?;
            self.default_catalog = Some("main".to_owned());
        }
        Ok(())
    }

    /// What the form of the block does not give, its keys must.
    fn add_catalog(
        &mut self,
        at: &Entry<'_>,
        entries: &[Entry<'_>],
        name: Option<&str>,
        kind: Option<CatalogKind>,
        base: &Path,
    ) -> Result<()> {
        let mut table = Vec::new();
        table.extend(name.is_none().then_some(option("name", OptionType::Text)));
        table.extend(kind.is_none().then_some(option("type", OptionType::Text)));
        let kind = kind.map_or_else(
            || {
                required(at, entries, &["type"])
                    .and_then(|kind| CatalogKind::named(&kind.text()?).map_err(|error| kind.locate(error)))
            },
            Ok,
        )?;
        let location_keys = kind.location_keys();
        table.extend(location_keys.iter().map(|key| option(key, OptionType::Text)).chain(kind.options()));

        let mut options = Options::default();
        let (schedules, entries): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(|entry| entry.key == "refresh");
        let entries = &entries[..];
        // Only for the sake of suggestions.
        table.push(option("refresh", OptionType::Text));
        for entry in entries {
            match storage_block(entry)? {
                Some((prefix, block)) => set_all(&mut options, &table, &block, &prefix)?,
                None => set_all(&mut options, &table, [entry], "")?,
            }
        }
        let name = name.map_or_else(|| required(at, entries, &["name"])?.text(), |name| Ok(name.to_owned()))?;
        if let Some(other) =
            self.catalog_names().into_iter().find(|other| names::catalog_id(other) == names::catalog_id(&name))
        {
            return Err(at
                .invalid(format!("the name \"{name}\" is taken by the catalog {other}"))
                .hint("Choose another name."));
        }
        let secret =
            entries.iter().find(|entry| entry.key == "secret").map(|entry| self.secret_named_by(entry)).transpose()?;
        let is_located =
            kind.needs_location() || entries.iter().any(|entry| location_keys.contains(&entry.key.as_str()));
        let location = is_located.then(|| required(at, entries, &location_keys)).transpose()?;
        let text = Zeroizing::new(location.map(Entry::text).transpose()?.unwrap_or_default());
        let definition = CatalogDefinition::new(name, kind, &text, options, secret, Some(base));
        let mut definition = definition.map_err(|error| {
            location.filter(|_| error.message.starts_with("the location")).unwrap_or(at).locate(error)
        })?;
        if !schedules.is_empty() {
            let at = required(at, &schedules, &["refresh"])?;
            definition.schedule =
                Some(Schedule::new(&options_in(at, Schedule::OPTIONS)?).map_err(|error| at.locate(error))?);
        }
        self.catalogs.push(definition);
        Ok(())
    }

    fn secret_named_by(&self, entry: &Entry<'_>) -> Result<Arc<Secret>> {
        let name = entry.text()?;
        // The name is not quoted, because people put the credential itself here.
        let missing = || {
            let error = entry
                .locate(Error::not_found("secret not found"))
                .suggest(&name, self.secrets.iter().map(|secret| &secret.name));
            error.hint("It must be the name of a [secrets.NAME] section.")
        };
        self.secrets.iter().find(|secret| secret.name == name).cloned().ok_or_else(missing)
    }

    fn set_storage(&mut self, section: &Entry<'_>, base: &Path) -> Result<()> {
        let mut options = Options::default();
        for entry in section.table()? {
            let (prefix, block) = storage_block(&entry)?.ok_or_else(|| {
                entry
                    .invalid("unknown storage block")
                    .hint("The blocks are s3-storage, oss-storage, azure-storage and gcs-storage.")
            })?;
            set_all(&mut options, &storage_options::flat_keys(), &block, &prefix)?;
        }
        let source = Source::named("[storage]");
        let settings = Reader { options: &options, source: &source, base }.all_blocks();
        self.storage = PathStorage::new(source.name, settings.map_err(|error| section.locate(error))?);
        Ok(())
    }

    fn catalog_named_by(&self, setting: &Entry<'_>) -> Result<String> {
        let (name, known) = (setting.text()?, self.catalog_names());
        let found = names::find("catalog", &name, known.iter().copied(), |name| *name)?.map(str::to_owned);
        found.ok_or_else(|| setting.invalid(format!("unknown catalog \"{name}\"")).suggest(&name, &known))
    }

    fn set_query(&mut self, section: &Entry<'_>) -> Result<()> {
        let texts =
            ["default_catalog", "catalog_discovery", "discovery_catalog"].map(|key| option(key, OptionType::Text));
        let (entries, mut options) = (section.table()?, Options::default());
        set_all(&mut options, &[&texts[..], &[option("discovery_ttl", OptionType::Duration)]].concat(), &entries, "")?;
        let entry = |key: &str| entries.iter().find(|entry| entry.key == key);
        if let Some(setting) = entry("default_catalog") {
            self.default_catalog = Some(self.catalog_named_by(setting)?);
        }
        let named = entry("discovery_catalog").map(|setting| self.catalog_named_by(setting)).transpose()?;
        let Some(mode) = entry("catalog_discovery") else { return Ok(()) };
        match normalize_key(&mode.text()?).as_str() {
            "static" => return Ok(()),
            "polaris_auto" => {}
            _ => return Err(mode.invalid("it must be static or polaris-auto")),
        }
        let is_rest =
            |catalog: &&CatalogDefinition| matches!(catalog.kind, CatalogKind::IcebergRest | CatalogKind::Polaris);
        let rest: Vec<_> = self.catalogs.iter().filter(is_rest).collect();
        let chosen = named.as_ref().or(self.default_catalog.as_ref());
        let template = match (rest.iter().find(|catalog| Some(&catalog.name) == chosen), &rest[..]) {
            (Some(template), _) => template,
            (None, [only]) if named.is_none() => only,
            _ => {
                return Err(entry("discovery_catalog")
                    .unwrap_or(mode)
                    .invalid("polaris-auto needs one REST catalog, whose server it asks")
                    .hint("Set discovery_catalog to a catalog of the type polaris or iceberg_rest."));
            }
        };
        let ttl = options.duration("discovery_ttl").unwrap_or(Duration::from_secs(60));
        self.discovery = Some(Discovery { template: (*template).clone(), ttl });
        Ok(())
    }
}

/// The one entry that has one of `keys`, which are spellings of the same thing.
fn required<'a, 'e>(at: &Entry<'_>, entries: &'a [Entry<'e>], keys: &[&str]) -> Result<&'a Entry<'e>> {
    let mut found = entries.iter().filter(|entry| keys.contains(&entry.key.as_str()));
    match (found.next(), found.next()) {
        (Some(entry), None) => Ok(entry),
        (Some(first), Some(second)) => Err(second.invalid(format!("it repeats \"{}\"", first.name))),
        (None, _) => Err(at.invalid(format!("the key \"{}\" is missing", keys[0]))),
    }
}

/// If the entry is a storage block: what its keys have in front among a catalog's options, and its entries.
fn storage_block<'a>(entry: &Entry<'a>) -> Result<Option<(String, Vec<Entry<'a>>)>> {
    let block = BLOCKS.into_iter().find(|block| entry.key.strip_prefix(block.prefix) == Some("storage"));
    block.map(|block| Ok((block.prefix.replace('_', "-"), entry.table()?))).transpose()
}

fn options_in(at: &Entry<'_>, table: &[OptionSpec]) -> Result<Options> {
    let mut options = Options::default();
    set_all(&mut options, table, &at.table()?, "").map(|()| options)
}

fn set_all<'a>(
    options: &mut Options,
    table: &[OptionSpec],
    entries: impl IntoIterator<Item = &'a Entry<'a>>,
    prefix: &str,
) -> Result<()> {
    entries.into_iter().try_for_each(|entry| {
        options.set(table, &format!("{prefix}{}", entry.name), entry.raw()?).map_err(|error| entry.locate(error))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(Path::new("etc/lakemoor.toml"), text)
    }

    #[test]
    fn all_three_forms_stand_in_one_file() {
        let config = parse(
            r#"
            [catalog]
            type = "sqlite"
            uri = "main"
            [[catalog.iceberg_rest]]
            name = "prod"
            uri = "http://127.0.0.1:1"
            s3-storage = { Region = "eu", path-style-access = "true" }
            [catalogs.sales]
            type = "sqlite"
            uri = "${CARGO_PKG_NAME}"
            "#,
        )
        .unwrap();
        assert_eq!(config.catalogs.iter().map(|catalog| &catalog.name).collect::<Vec<_>>(), ["prod", "main", "sales"]);
        assert_eq!(config.default_catalog.as_deref(), Some("main"));
        assert_eq!(config.catalogs[0].options.flag("s3_path_style_access"), Some(true));
    }

    #[test]
    fn a_mistake_names_the_file_the_line_and_the_key_but_no_value() {
        let cases = [
            ("[catalogs.a]\ntype = 'sqlite'\nuri = 'x'\nreadonly = true", "line 4, key \"readonly\": unknown option"),
            ("[catalogs.a]\ntype = 'sqlite'\nuri = 'x'\nread_only = 'hunter2'", "line 4, key \"read_only\""),
            ("[secrets.a]\ntoken = hunter2", "line 2, key \"token\""),
            ("[catalogs.a]\ntype = 'iceberg_rest'\nuri = 'http://u:hunter2@h'", "line 3, key \"uri\""),
            ("[catalogs.a]\ntype = 'iceberg_rest'\nsecret = 'hunter2'", "line 3, key \"secret\": secret not found"),
            (
                "[catalogs.a]\ntype = 'sqlite'\nuri = '${LAKEMOOR_UNSET}'",
                "line 3, key \"uri\": the environment variable LAKEMOOR_UNSET",
            ),
            ("\n[catalogs.Home]\ntype = 'sqlite'\nuri = 'x'", "line 2, key \"Home\": the name \"Home\" is taken"),
        ];
        for (text, expected) in cases {
            let error = parse(text).unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("etc/lakemoor.toml, {expected}")) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
