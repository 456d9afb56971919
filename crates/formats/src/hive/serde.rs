//! From a partition's SerDe, input format and their settings to the way that its files are read.

use std::sync::Arc;

use lakemoor_catalog::{Descriptor, HiveTable, parameter};
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Csv, Delimited, FileFormat, Layout, MappedName, Syntax, TextFormat};

/// The options of a Spark table that we follow, or that bear only on writing.
const SPARK_OPTIONS: [&str; 14] = [
    "path",
    "serialization.format",
    "compression",
    "codec",
    "mergeschema",
    "inferschema",
    "header",
    "sep",
    "delimiter",
    "quote",
    "escape",
    "nullvalue",
    "multiline",
    "quoteall",
];

pub fn spark_provider(table: &HiveTable) -> Option<String> {
    table.parameter("spark.sql.sources.provider").map(str::to_lowercase).filter(|provider| provider != "hive")
}

pub fn setting<'a>(table: &'a HiveTable, descriptor: &'a Descriptor, key: &str) -> Option<&'a str> {
    let (of_serde, of_table) = (parameter(&descriptor.serde_parameters, key), table.parameter(key));
    // Hive applies the table's parameters last. Spark keeps its options with the SerDe.
    if spark_provider(table).is_some() { of_serde.or(of_table) } else { of_table.or(of_serde) }
}

struct Settings<'a> {
    table: &'a HiveTable,
    descriptor: &'a Descriptor,
}

/// `names` are the table's columns, without its partition keys.
pub fn layout(table: &HiveTable, descriptor: &Descriptor, names: &[MappedName]) -> Result<(FileFormat, Layout)> {
    let mut layout = Layout { names: names.to_vec(), trusts_orc_calendar: true, ..Layout::default() };
    let format = match spark_provider(table) {
        Some(provider) => Settings { table, descriptor: &table.descriptor }.spark(&provider, &mut layout)?,
        None => Settings { table, descriptor }.hive(&mut layout)?,
    };
    Ok((format, layout))
}

impl Settings<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        setting(self.table, self.descriptor, key)
    }

    fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn unsupported(&self, key: &str) -> Error {
        Error::unsupported(format!("its setting {key} = {:?} is not supported", self.get(key).unwrap_or_default()))
    }

    /// The first of `keys` that is set. With `numbers`, a value such as `9` is the byte's code.
    fn byte(&self, keys: &[&str], numbers: bool) -> Result<Option<u8>> {
        let Some((key, text)) = keys.iter().find_map(|key| Some((key, self.get(key).filter(|text| !text.is_empty())?)))
        else {
            return Ok(None);
        };
        let byte = text.parse::<i8>().ok().filter(|_| numbers).map_or(text.as_bytes()[0], i8::cast_unsigned);
        if byte.is_ascii() && (numbers || text.len() == 1) { Ok(Some(byte)) } else { Err(self.unsupported(key)) }
    }

    fn hive(&self, layout: &mut Layout) -> Result<FileFormat> {
        let Descriptor { serde, input_format, columns, .. } = self.descriptor;
        let class = |name: &'_ str| name.rsplit('.').next().unwrap_or_default().to_owned();
        let is_trinos = ["trino_query_id", "presto_query_id"].iter().any(|key| self.table.parameter(key).is_some());
        let (format, input) = match class(serde).as_str() {
            "ParquetHiveSerDe" => (FileFormat::Parquet, "ParquetInputFormat"),
            "OrcSerde" => (FileFormat::Orc, "OrcInputFormat"),
            "AvroSerDe" => (FileFormat::Avro, "AvroContainerInputFormat"),
            "LazySimpleSerDe" | "OpenCSVSerde" | "JsonSerDe" => (FileFormat::Text, "TextInputFormat"),
            _ => return Err(Error::unsupported(format!("its SerDe, \"{serde}\", is not supported"))),
        };
        let known = ["", input, "SymlinkTextInputFormat", &format!("Mapred{input}"), &format!("Deprecated{input}")];
        if !known.contains(&class(input_format).as_str()) {
            return Err(Error::unsupported(format!(
                "its input format, {input_format}, is not supported with the SerDe {serde}"
            )));
        }
        layout.is_by_position = match format {
            FileFormat::Parquet => self.is_true("parquet.column.index.access"),
            FileFormat::Orc => {
                is_trinos || self.is_true("orc.column.index.access") || self.is_true("orc.force.positional.evolution")
            }
            FileFormat::Avro => false,
            FileFormat::Text => class(serde) != "JsonSerDe",
        };
        // A column that was added to the table after the partition is not in its files.
        if layout.is_by_position && !columns.is_empty() {
            layout.names.truncate(columns.len());
        }
        if format == FileFormat::Text {
            layout.text = Some(Arc::new(self.text(&class(serde), &mut layout.names)?));
        }
        Ok(format)
    }

    fn text(&self, serde: &str, names: &mut [MappedName]) -> Result<TextFormat> {
        let usual: [(&str, &[&str]); 5] = [
            ("serialization.encoding", &["utf-8", "utf8"]),
            ("line.delim", &["\n", "10"]),
            ("timestamp.formats", &[]),
            ("hive.lazysimple.extended_boolean_literal", &["false"]),
            ("dots.in.keys", &["false"]),
        ];
        let is_unusual = |(key, values): &&(&str, &[&str])| {
            self.get(key).is_some_and(|value| !values.contains(&&*value.to_lowercase()))
        };
        if let Some((key, _)) = usual.iter().find(is_unusual) {
            return Err(self.unsupported(key));
        }
        let character = |key, default: u8| self.byte(&[key], false).map(|byte| char::from(byte.unwrap_or(default)));
        let mut format = match serde {
            "LazySimpleSerDe" => TextFormat::new(Syntax::Delimited(self.delimited()?), false),
            "OpenCSVSerde" => {
                let (separator, quote, escape) =
                    (character("separatorChar", b',')?, character("quoteChar", b'"')?, character("escapeChar", b'\\')?);
                // Hive takes a quote as the escape to mean the usual one.
                TextFormat::new(
                    Syntax::OpenCsv { separator, quote, escape: if escape == '"' { '\\' } else { escape } },
                    true,
                )
            }
            _ => {
                for column in names {
                    column.names[0] =
                        self.get(&format!("mapping.{}", column.names[0])).unwrap_or(&column.names[0]).to_owned();
                }
                TextFormat::new(Syntax::JsonLines { ignores_malformed: self.is_true("ignore.malformed.json") }, true)
            }
        };
        let count = |key| self.get(key).map_or(Ok(0), |count| count.trim().parse().map_err(|_| self.unsupported(key)));
        (format.header_lines, format.footer_lines) =
            (count("skip.header.line.count")?, count("skip.footer.line.count")?);
        Ok(format)
    }

    fn delimited(&self) -> Result<Delimited> {
        let named = [
            self.byte(&["field.delim", "serialization.format"], true)?.unwrap_or(1),
            self.byte(&["collection.delim", "colelction.delim"], true)?.unwrap_or(2),
            self.byte(&["mapkey.delim"], true)?.unwrap_or(3),
        ];
        Ok(Delimited {
            separators: named.into_iter().chain([4, 5, 6, 7, 8, 11]).chain(14..=26).chain(28..=31).collect(),
            null: self.get("serialization.null.format").unwrap_or("\\N").to_owned(),
            escape: self.byte(&["escape.delim"], true)?,
            last_takes_rest: self.is_true("serialization.last.column.takes.rest"),
        })
    }

    fn spark(&self, provider: &str, layout: &mut Layout) -> Result<FileFormat> {
        let is_multiline = self.is_true("multiLine");
        let syntax = match provider {
            "parquet" => return Ok(FileFormat::Parquet),
            "orc" => return Ok(FileFormat::Orc),
            "avro" => return Ok(FileFormat::Avro),
            "json" if is_multiline => Syntax::JsonDocuments,
            "json" => Syntax::JsonLines { ignores_malformed: false },
            "text" => Syntax::Delimited(Delimited {
                separators: Vec::new(),
                null: "\n".into(),
                escape: None,
                last_takes_rest: true,
            }),
            _ => Syntax::Csv(Csv {
                delimiter: if self.get("sep") == Some("\\t") {
                    b'\t'
                } else {
                    self.byte(&["sep", "delimiter"], false)?.unwrap_or(b',')
                },
                quote: self.byte(&["quote"], false)?.or(Some(b'"')),
                escape: self.byte(&["escape"], false)?.or(Some(b'\\')).filter(|escape| *escape != b'"'),
                null: self.get("nullValue").unwrap_or_default().to_owned(),
                has_header: self.is_true("header"),
                skips_empty_rows: false,
                is_splittable: !is_multiline,
            }),
        };
        if let Some(key) =
            self.descriptor.serde_parameters.keys().find(|key| !SPARK_OPTIONS.contains(&&*key.to_lowercase()))
        {
            return Err(self.unsupported(key));
        }
        layout.is_by_position = provider != "json";
        layout.text = Some(Arc::new(TextFormat::new(syntax, true)));
        Ok(FileFormat::Text)
    }
}
