//! The file set of a table whose catalog plans its scans.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use iceberg::spec::{Literal, Transform};
use itertools::Itertools;
use lakemoor_catalog::{ContentFile, Plan, PlanRequest, PlannedTask, ScanPlanner};
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_scan::{DataFile, Deletes, EqualityDeletes, FileSet, FileTable, PositionDeletes, Pruner, StoredFile};

use super::manifest::file_format;
use super::predicate::{Conditions, is_constant};
use super::table::IcebergTable;
use super::{invalid, query_column, scalar_from_literal};

impl IcebergTable {
    pub(super) async fn planned_files(
        &self,
        planner: &ScanPlanner,
        pruner: &Pruner,
        used: &[usize],
    ) -> Result<FileSet> {
        let plan = match self.plan(planner, Conditions::new(pruner.conjuncts(), self.schema()), used).await {
            // The server may not know a predicate, or may have rewritten it past recognition.
            Err(error)
                if !pruner.conjuncts().is_empty()
                    && matches!(error.kind, ErrorKind::Invalid | ErrorKind::Unsupported) =>
            {
                self.plan(planner, Conditions::new(&[], self.schema()), used).await?
            }
            planned => planned?,
        };
        let mut equalities = HashMap::new();
        let file = |task: &PlannedTask| {
            let deletes = self.planned_deletes(task, &mut equalities)?;
            Ok::<_, Error>(DataFile {
                stored: self.planned_file(&task.data)?,
                constants: self.constants(&task.data)?,
                deletes,
                layout: None,
            })
        };
        let files = Arc::new(plan.tasks.iter().map(file).try_collect()?);
        Ok(FileSet {
            storage: plan.storage,
            files,
            zones: HashMap::new(),
            name_mapping: self.name_mapping()?,
            manifests_pruned: 0,
            files_pruned: 0,
        })
    }

    async fn plan(&self, planner: &ScanPlanner, conditions: Conditions<'_>, used: &[usize]) -> Result<Plan> {
        let request = PlanRequest {
            snapshot_id: self.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id()),
            use_snapshot_schema: self.schema().schema_id() != self.metadata.table.current_schema_id(),
            select: used.iter().map(|position| self.columns()[*position].field.name().clone()).collect(),
            filter: conditions.predicate(),
        };
        let mut plan = planner.plan(&request, &self.storage).await?;
        plan.tasks.retain(|task| !task.residual.as_ref().is_some_and(|residual| is_constant(residual, false)));
        if !plan.tasks.iter().flat_map(|task| &task.residual).all(|residual| conditions.imply(residual)) {
            return Err(Error::unsupported(
                "the catalog's scan plan has a residual filter of its own, which is not supported",
            ));
        }
        Ok(plan)
    }

    /// A plan does not say when a file was added, so it is cached for one snapshot.
    fn planned_file(&self, file: &ContentFile) -> Result<StoredFile> {
        let snapshot_id = self.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id());
        Ok(StoredFile { version: self.file_version(snapshot_id), ..stored(file)? })
    }

    /// The server has already chosen the deletes that apply, so sequence numbers play no part.
    fn planned_deletes(
        &self,
        task: &PlannedTask,
        known: &mut HashMap<String, Arc<EqualityDeletes>>,
    ) -> Result<Deletes> {
        let mut deletes = Deletes::default();
        for file in &task.deletes {
            let incomplete =
                || Error::corrupt(format!("the scan plan does not say enough of the delete file {}", file.file_path));
            match file.content.to_lowercase().replace('_', "-").as_str() {
                "equality-deletes" => {
                    if !known.contains_key(&file.file_path) {
                        let ids = file.equality_ids.as_ref().filter(|ids| !ids.is_empty()).ok_or_else(incomplete)?;
                        let keys = ids.iter().map(|id| self.key_column(*id)).try_collect()?;
                        known.insert(
                            file.file_path.clone(),
                            Arc::new(EqualityDeletes::new(keys, vec![(self.planned_file(file)?, 1)])),
                        );
                    }
                    deletes.equalities.extend(known.get(&file.file_path).cloned());
                }
                "position-deletes" if file.file_format.eq_ignore_ascii_case("puffin") => {
                    let (start, size) = file.content_offset.zip(file.content_size_in_bytes).ok_or_else(incomplete)?;
                    let bytes = start..start.checked_add(size).ok_or_else(incomplete)?;
                    deletes.positions.push(PositionDeletes::Vector { location: file.file_path.as_str().into(), bytes });
                }
                "position-deletes" => {
                    let data_path = task.data.file_path.as_str().into();
                    deletes.positions.push(PositionDeletes::File { file: self.planned_file(file)?, data_path });
                }
                _ => return Err(incomplete()),
            }
        }
        Ok(deletes)
    }

    /// The values of identity partitions, for files that leave their columns out.
    fn constants(&self, file: &ContentFile) -> Result<Vec<(i32, ScalarValue)>> {
        let damaged = |what: &str| Error::corrupt(format!("the scan plan gives {} {what}", file.file_path));
        let spec = self.metadata.table.partition_spec_by_id(file.spec_id).ok_or_else(|| damaged("an unknown spec"))?;
        let mut constants = Vec::new();
        for (position, field) in
            spec.fields().iter().enumerate().filter(|(_, field)| field.transform == Transform::Identity)
        {
            let Some(source) = self.schema().field_by_id(field.source_id) else { continue };
            let value = match &file.partition {
                serde_json::Value::Object(by_id) => {
                    by_id.get(&field.field_id.to_string()).or(Some(&serde_json::Value::Null))
                }
                values => values.get(position),
            };
            let value = value.cloned().ok_or_else(|| damaged("too few partition values"))?;
            let column = query_column(source, &self.zone)?;
            constants.push((
                field.source_id,
                match Literal::try_from_json(value, &source.field_type).map_err(invalid)? {
                    Some(literal) => scalar_from_literal(&literal, &column)?,
                    None => ScalarValue::try_from(column.data_type()).map_err(Error::internal)?,
                },
            ));
        }
        Ok(constants)
    }
}

fn stored(file: &ContentFile) -> Result<StoredFile> {
    let path = &file.file_path;
    if file.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
        return Err(Error::unsupported(format!("{path} is encrypted, and encryption is not supported")));
    }
    let format = file_format(&file.file_format).ok_or_else(|| {
        Error::unsupported(format!("{path} has the file format {}, which is not supported", file.file_format))
    })?;
    Ok(StoredFile::immutable(path.as_str(), format, file.file_size_in_bytes, Some(file.record_count)))
}
