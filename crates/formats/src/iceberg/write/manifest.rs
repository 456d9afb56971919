//! Writes a manifest of added files.
//!
//! The library cannot write a UUID partition value, and uses partition names that Avro forbids. So it is given
//! a schema and a spec without either, and the file's header is then put right. The rows are the same both ways.

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, ManifestFile, ManifestWriterBuilder, NestedField, PrimitiveType, Schema, TableMetadata,
    Transform, Type, UNASSIGNED_SEQUENCE_NUMBER,
};
use lakemoor_core::{Error, Result};
use lakemoor_scan::AvroFile;
use serde_json::{Value, json};

const UUID: Type = Type::Primitive(PrimitiveType::Uuid);

/// The entries inherit their sequence number, so the manifest serves every retry of its commit.
pub(super) async fn encode(
    table: &TableMetadata,
    snapshot_id: i64,
    files: Vec<DataFile>,
    location: &str,
) -> Result<(ManifestFile, Bytes)> {
    let write = async {
        let (memory, (schema, spec)) = (FileIO::new_with_memory(), stand_ins(table)?);
        let builder = ManifestWriterBuilder::new(
            memory.new_output(location)?,
            Some(snapshot_id),
            schema.into(),
            serde_json::from_value(spec)?,
        );
        let mut writer = match table.format_version() {
            FormatVersion::V1 => builder.build_v1(),
            FormatVersion::V2 => builder.build_v2_data(),
            FormatVersion::V3 => builder.build_v3_data(),
        };
        files.into_iter().try_for_each(|file| writer.add_file(file, UNASSIGNED_SEQUENCE_NUMBER))?;
        Ok::<_, iceberg::Error>((writer.write_manifest_file().await?, memory.new_input(location)?.read().await?))
    };
    let (manifest, bytes) =
        write.await.map_err(|error| Error::internal(format!("cannot write the manifest: {error}")))?;
    let bytes = restore_header(bytes, table)?;
    Ok((ManifestFile { manifest_length: bytes.len() as i64, ..manifest }, bytes))
}

/// A schema with one column for each partition field, of that field's type, and a spec of identities on them.
fn stand_ins(table: &TableMetadata) -> iceberg::Result<(Schema, Value)> {
    let fields = table.default_partition_type().fields();
    let column = |field: &NestedField| {
        let kind =
            if *field.field_type == UUID { PrimitiveType::Fixed(16).into() } else { Type::clone(&field.field_type) };
        NestedField::optional(field.id, avro_name(&field.name), kind).into()
    };
    let identity = |field: &NestedField| json!({ "source-id": field.id, "field-id": field.id, "name": avro_name(&field.name), "transform": Transform::Identity });
    let spec = json!({ "spec-id": table.default_partition_spec_id(), "fields": fields.iter().map(|field| identity(field)).collect::<Vec<_>>() });
    let schema = Schema::builder()
        .with_schema_id(table.current_schema_id())
        .with_fields(fields.iter().map(|field| column(field)));
    Ok((schema.build()?, spec))
}

/// Escaped as Iceberg's own libraries do it.
fn avro_name(name: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.char_indices().map(escape).collect()
}

fn restore_header(bytes: Bytes, table: &TableMetadata) -> Result<Bytes> {
    let file = AvroFile::open(bytes, &[]).map_err(Error::internal)?;
    let mut avro_schema: Value =
        serde_json::from_str(file.header_value("avro.schema").unwrap_or_default()).map_err(Error::internal)?;
    let partition = member(&mut avro_schema, "data_file").and_then(|data_file| member(data_file, "partition"));
    if let Some(partition) = partition {
        for field in table.default_partition_type().fields().iter().filter(|field| *field.field_type == UUID) {
            if let Some(union) = member(partition, &avro_name(&field.name)) {
                *union = json!(["null", { "type": "fixed", "name": format!("uuid_{}", field.id), "size": 16, "logicalType": "uuid" }]);
            }
        }
    }
    let (schema, spec) = (json!(table.current_schema().as_ref()), json!(table.default_partition_spec().fields()));
    Ok(file.with_header_values(
        [("avro.schema", avro_schema), ("schema", schema), ("partition-spec", spec)]
            .map(|(key, value)| (key, value.to_string())),
    ))
}

/// The type of a field of an Avro record.
fn member<'a>(record: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    record.get_mut("fields")?.as_array_mut()?.iter_mut().find(|field| field["name"] == name)?.get_mut("type")
}
