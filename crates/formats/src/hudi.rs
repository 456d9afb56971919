//! Apache Hudi: of each file group, the newest base file that was committed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use itertools::Itertools;
use lakemoor_catalog::{FolderTable, partition_pairs};
use lakemoor_core::{Error, Result, found};
use lakemoor_scan::{AvroFile, FileFormat, StoredFile, file_columns};
use lakemoor_storage::{FileInfo, Weighed, join};
use serde::Deserialize;

use crate::columns::TableColumns;
use crate::file_list::{FileList, HIVE_NULL, ListedFiles, data_file, partition_values};
use crate::parse_json;
use crate::types::{avro_fields, parse_type};

const META_COLUMNS: [&str; 5] = ["commit_time", "commit_seqno", "record_key", "partition_path", "file_name"];
const NEWEST_TABLE_VERSION: u32 = 9;

/// `hoodie.properties`, without the `hoodie.` before each key.
struct Properties(HashMap<String, String>);

impl Properties {
    async fn load(table: &FolderTable) -> Result<Self> {
        let location = join(&table.location, ".hoodie/hoodie.properties");
        let missing =
            || Error::not_found(format!("there is no Hudi table in {}: {location} is missing", table.location));
        let bytes = found(table.storage.read(&location).await)?.ok_or_else(missing)?;
        let text = String::from_utf8_lossy(&bytes).replace("\\:", ":").replace("\\=", "=");
        let pairs = text.lines().filter_map(|line| line.trim().strip_prefix("hoodie.")?.split_once('='));
        let properties = Self(pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect());
        let refused = [
            (
                properties.get("table.version").parse().is_ok_and(|version: u32| version > NEWEST_TABLE_VERSION),
                "a newer table version",
            ),
            (
                properties.get("datasource.write.drop.partition.columns") == "true",
                "partition columns that its files leave out",
            ),
            (!properties.get("bootstrap.base.path").is_empty(), "bootstrapped files"),
        ];
        match refused.into_iter().find(|(applies, _)| *applies) {
            Some((_, reason)) => Err(refusal(reason)),
            None if properties.get("table.name").is_empty() => {
                Err(Error::corrupt(format!("cannot read {location}: it names no table")))
            }
            None => Ok(properties),
        }
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    /// The columns whose values stand unchanged in the partitions' paths.
    fn plain_keys(&self) -> Vec<&str> {
        let generator =
            [self.get("table.keygenerator.class"), self.get("table.keygenerator.type")].concat().to_lowercase();
        let is_plain = generator.contains("simple") || generator.contains("complex");
        self.get("table.partition.fields").split(',').filter(|key| is_plain && !key.is_empty()).collect()
    }
}

fn refusal(reason: &str) -> Error {
    Error::unsupported(format!("it is a Hudi table with {reason}, which is not supported"))
}

/// A partition's path, and a file group's id.
type Group = (String, String);

/// What a completed commit says of itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Commit {
    partition_to_replace_file_ids: Option<HashMap<String, Vec<String>>>,
    partition_to_write_stats: Option<HashMap<String, Vec<Written>>>,
}

#[derive(Deserialize)]
struct Written {
    path: Option<String>,
}

impl Weighed for Commit {
    fn weight(&self) -> usize {
        (self.replaced().count() + self.written().count()) * 128
    }
}

impl Commit {
    async fn load(table: &FolderTable, file: &FileInfo) -> Result<Arc<Self>> {
        let load = async { Self::parse(&file.location, table.storage.read(&file.location).await?) };
        table.storage.cached(&file.location, file.version, load).await
    }

    /// It is JSON, and from table version 8 on, Avro. An empty file is a commit that changed nothing.
    fn parse(location: &str, bytes: bytes::Bytes) -> Result<Self> {
        if bytes.is_empty() && !location.ends_with("replacecommit") {
            return Ok(Self::default());
        } else if !bytes.starts_with(b"Obj") {
            return parse_json(location, &bytes);
        }
        let damaged = |cause: &dyn std::fmt::Display| Error::corrupt(format!("cannot read {location}: {cause}"));
        let record = AvroFile::open(bytes, &[]).and_then(|file| file.read_all()).map_err(|error| damaged(&error))?;
        let mut json = arrow::json::LineDelimitedWriter::new(Vec::new());
        json.write(&record).map_err(|error| damaged(&error))?;
        parse_json(location, &json.into_inner())
    }

    fn replaced(&self) -> impl Iterator<Item = Group> {
        let partitions = self.partition_to_replace_file_ids.iter().flatten();
        partitions.flat_map(|(partition, ids)| ids.iter().map(|id| (partition.clone(), id.clone())))
    }

    fn written(&self) -> impl Iterator<Item = &String> {
        self.partition_to_write_stats.iter().flatten().flat_map(|(_, files)| files).flat_map(|file| &file.path)
    }
}

#[derive(Default)]
struct Timeline {
    completed: HashSet<String>,
    /// Completed or not.
    known: HashSet<String>,
    first_completed: Option<String>,
    replaced: HashSet<Group>,
    newest: Arc<Commit>,
}

impl Timeline {
    async fn load(table: &FolderTable, properties: &Properties) -> Result<Self> {
        let mut folder = join(&table.location, ".hoodie");
        if table.storage.list(&folder).await?.folders.iter().any(|name| name == ".schema")
            && !table.storage.files_in(&join(&folder, ".schema")).await?.is_empty()
        {
            return Err(refusal("schema evolution on read"));
        }
        if properties.get("timeline.layout.version") == "2" {
            folder = join(
                &folder,
                Some(properties.get("timeline.path")).filter(|path| !path.is_empty()).unwrap_or("timeline"),
            );
        }
        let (mut timeline, mut commits, mut saved) = (Self::default(), Vec::new(), HashSet::new());
        for file in table.storage.files_in(&folder).await? {
            // From table version 8 on, the time of completion follows the instant.
            let Some((instant, action)) =
                file.name.split_once('.').map(|(times, action)| (times.split('_').next().unwrap_or(times), action))
            else {
                continue;
            };
            timeline.known.insert(instant.to_owned());
            if ["commit", "deltacommit", "replacecommit"].contains(&action) {
                timeline.completed.insert(instant.to_owned());
                commits.push(file.clone());
            }
            if action == "savepoint" {
                saved.insert(instant.to_owned());
            }
            if action == "replacecommit" {
                timeline.replaced.extend(Commit::load(table, &file).await?.replaced());
            }
        }
        if let Some(newest) = commits.iter().max_by_key(|file| &file.name) {
            timeline.newest = Commit::load(table, newest).await?;
        }
        // A savepoint keeps its instant while later ones are archived.
        timeline.first_completed =
            timeline.completed.difference(&saved).min().or(timeline.completed.iter().max()).cloned();
        Ok(timeline)
    }

    /// Only completed instants are archived, and those are all older than the ones that are left.
    fn is_committed(&self, instant: &str) -> bool {
        let is_archived =
            !self.known.contains(instant) && self.first_completed.as_deref().is_some_and(|first| instant < first);
        is_archived || self.completed.contains(instant)
    }
}

struct BaseFile {
    group: Group,
    instant: String,
    format: FileFormat,
    info: FileInfo,
}

impl BaseFile {
    /// It is named `<group>_<write token>_<instant>.parquet`.
    fn named(info: FileInfo) -> Option<Self> {
        let (partition, name) = info.name.rsplit_once('/').unwrap_or(("", &info.name));
        let (stem, extension) = name.rsplit_once('.').filter(|_| !name.starts_with('.'))?;
        let format = [("parquet", FileFormat::Parquet), ("orc", FileFormat::Orc)]
            .into_iter()
            .find(|(known, _)| *known == extension)?
            .1;
        let (instant, _, id) = stem.rsplitn(3, '_').collect_tuple()?;
        Some(Self {
            group: (partition.to_owned(), id.to_owned()),
            instant: instant.to_owned(),
            format,
            info: info.clone(),
        })
    }
}

async fn latest_files(table: &FolderTable, timeline: &Timeline) -> Result<Vec<BaseFile>> {
    let top = table.storage.list(&table.location).await?.folders;
    let folders = top.iter().filter(|name| *name != ".hoodie").map(|name| async move {
        let files = table.storage.list_files(&join(&table.location, name), None).await?;
        Ok::<_, Error>(
            files.into_iter().map(|file| FileInfo { name: format!("{name}/{}", file.name), ..file }).collect_vec(),
        )
    });
    let mut all = table.storage.files_in(&table.location).await?;
    all.extend(
        futures::TryStreamExt::try_concat(futures::StreamExt::buffered(
            futures::stream::iter(folders.collect_vec()),
            64,
        ))
        .await?,
    );
    let is_log = |file: &&FileInfo| {
        file.name
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with('.') && name.contains(".log.") && !name.ends_with("cdc"))
    };
    if let Some(log) = all.iter().find(is_log) {
        return Err(refusal(&format!("merge-on-read log files, such as {}", log.location)));
    } else if let Some(other) = all.iter().find(|file| file.name.ends_with(".hfile") || file.name.ends_with(".lance")) {
        return Err(refusal(&format!("base files such as {}", other.location)));
    }
    // An older version of the file would be read in its place.
    let names: HashSet<_> = all.iter().map(|file| &file.name).collect();
    if let Some(lost) = timeline.newest.written().find(|path| !names.contains(path)) {
        return Err(Error::corrupt(format!(
            "{}, which its newest commit wrote, is missing",
            join(&table.location, lost)
        )));
    }
    let live = all
        .into_iter()
        .filter_map(BaseFile::named)
        .filter(|file| timeline.is_committed(&file.instant) && !timeline.replaced.contains(&file.group));
    let groups = live.into_group_map_by(|file| file.group.clone()).into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let newest = |(_, files): (Group, Vec<BaseFile>)| {
        files.into_iter().max_set_by(|a, b| a.instant.cmp(&b.instant)).into_iter().exactly_one().map_err(|twins| {
            Error::corrupt(format!(
                "one commit left several versions of a file: {}",
                twins.map(|file| file.info.location).join(", ")
            ))
        })
    };
    groups.map(newest).collect()
}

pub async fn open(table: FolderTable, zone: &str) -> Result<ListedFiles> {
    let properties = Properties::load(&table).await?;
    // A commit that completes after this point is not seen, so none is seen in part.
    let timeline = Timeline::load(&table, &properties).await?;
    let files = latest_files(&table, &timeline).await?;
    let fields = match files.iter().max_by_key(|file| &file.instant) {
        Some(newest) => {
            let columns = file_columns(&table.storage, &StoredFile::listed(&newest.info, newest.format)).await?;
            columns.iter().map(|column| Field::clone(&column.field)).collect_vec()
        }
        None => {
            let schema = parse_json(
                "the schema of a table that has no committed file",
                properties.get("table.create.schema").as_bytes(),
            )?;
            let own =
                avro_fields(&schema, Some("UTC")).into_iter().filter(|field| !field.name().starts_with("_hoodie_"));
            META_COLUMNS
                .map(|name| parse_type("string").with_name(format!("_hoodie_{name}")))
                .into_iter()
                .chain(own)
                .collect()
        }
    };
    let columns = TableColumns::new(&fields, zone)?;
    let (keys, values) = partitions(&columns, &properties.plain_keys(), &files)
        .unwrap_or_else(|| (Vec::new(), vec![Vec::new(); files.len()]));
    let (keys, layout) = (columns.at(&keys), Arc::new(columns.layout(&[])));
    let files = files.iter().map(|file| data_file(StoredFile::listed(&file.info, file.format), &layout)).collect();
    let values = partition_values(&keys, &values)?;
    Ok(ListedFiles {
        columns: columns.columns,
        list: Arc::new(FileList::new(files, keys, values)),
        storage: table.storage,
    })
}

type Values = Vec<Vec<Option<String>>>;

/// The keys' positions, and each file's values. `None` unless every path tells them beyond doubt: they only prune.
fn partitions(columns: &TableColumns, keys: &[&str], files: &[BaseFile]) -> Option<(Vec<usize>, Values)> {
    let is_plain = |position: &usize| {
        Some(columns.columns[*position].data_type()).is_some_and(|kind| kind.is_string() || kind.is_integer())
    };
    let positions = keys.iter().map(|key| columns.position(key).ok().filter(is_plain)).collect::<Option<_>>()?;
    let values = |file: &BaseFile| {
        let steps = file.group.0.split('/').collect_vec();
        let value = |(step, key): (&&str, &&str)| {
            let value =
                partition_pairs(step).find(|(name, _)| name == key).map_or((*step).to_owned(), |(_, value)| value);
            // These stand for both NULL and the empty string, and a percent sign may or may not be an escape.
            (value != HIVE_NULL && value != "default" && !step.contains('%')).then_some(Some(value))
        };
        (steps.len() == keys.len()).then(|| steps.iter().zip(keys).map(value).collect())?
    };
    Some((positions, files.iter().map(values).collect::<Option<_>>()?))
}
