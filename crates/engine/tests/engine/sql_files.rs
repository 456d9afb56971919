//! Runs `tests/sql/*.slt`, each in a new home that it can name as `$HOME`. `SLT=name` runs one of them.

use std::path::Path;

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::lake::{Answer, Lake};

impl DB for Lake {
    type Error = lakemoor_core::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Self::Error> {
        Ok(match self.try_run(&sql.replace("$HOME", &self.home.path().to_string_lossy()))? {
            Answer::Count(rows) => DBOutput::StatementComplete(rows),
            Answer::Rows { columns, rows } => DBOutput::Rows { types: vec![DefaultColumnType::Any; columns], rows },
        })
    }
}

#[test]
fn every_sql_file_passes() {
    let only = std::env::var("SLT").ok();
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|file| only.as_deref().is_none_or(|only| file.file_stem().unwrap() == only)).collect();
    assert!(!files.is_empty());
    let run = |file: &Path| {
        Runner::new(|| async { Ok(Lake::new()) }).run_file(file).err().map(|error| error.display(false).to_string())
    };
    let failures: Vec<_> = files.iter().filter_map(|file| run(file)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
