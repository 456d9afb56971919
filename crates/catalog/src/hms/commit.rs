//! Moves a table's pointer under the metastore's lock, as every other Iceberg writer does.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use hive_metastore::{DataOperationType, LockComponent, LockLevel, LockRequest, LockResponse, LockState, LockType};
use lakemoor_core::{Error, ErrorKind, Result, environment};

use super::calls::{Metastore, text};
use super::pool::{decode, user};
use super::{describe, thrift_map};
use crate::pointer::Swap;
use crate::{CommitOutcome, found, hive};

const LOCK_WAIT: Duration = Duration::from_secs(45);

const LOOKS_AFTER_A_LOST_REPLY: [Duration; 3] = [Duration::ZERO, Duration::from_millis(500), Duration::from_secs(2)];

pub struct Commit<'a> {
    pub metastore: &'a Metastore,
    pub database: &'a str,
    pub table: &'a str,
    pub swap: &'a Swap<'a>,
}

impl Commit<'_> {
    pub async fn run(&self) -> Result<CommitOutcome> {
        // The table says so when all its writers rely on the metastore's own comparison instead.
        let setting = self.swap.table.properties().get("engine.hive.lock-enabled");
        if setting.is_some_and(|setting| setting.eq_ignore_ascii_case("false")) {
            return CommitOutcome::of(self.alter(None).await);
        }
        let lock = self.request_lock().await.map_err(|error| error.context("cannot lock the table"))?;
        let outcome = match self.await_lock(&lock).await {
            Ok(()) => self.alter(Some(lock.lockid)).await,
            Err(error) => Err(error),
        };
        let outcome = match outcome {
            Err(error) if error.kind == ErrorKind::UnknownOutcome => match self.has_landed().await {
                true => Ok(()),
                // The change has no condition, so if it lands late it would undo the next writer's.
                false if error.message.contains("timed out") => {
                    let kept = format!("lock {} is kept until it lapses, as the change may still arrive", lock.lockid);
                    return Ok(CommitOutcome::Unknown(error.context(kept)));
                }
                false => Err(error),
            },
            known => known,
        };
        let notice = self.metastore.unlock(lock.lockid).await.err().map(|error| {
            format!(
                "lock {} could not be given back, and holds up other writers until it lapses: {}",
                lock.lockid, error.message
            )
        });
        if outcome.is_ok() { Ok(CommitOutcome::Committed { notice }) } else { CommitOutcome::of(outcome) }
    }

    async fn has_landed(&self) -> bool {
        for pause in LOOKS_AFTER_A_LOST_REPLY {
            tokio::time::sleep(pause).await;
            match self.metastore.table(self.database, self.table).await {
                Ok(table) if describe(&table).parameter(hive::POINTER) == Some(&self.swap.to) => return true,
                Ok(_) => {}
                Err(_) => break,
            }
        }
        false
    }

    async fn request_lock(&self) -> Result<LockResponse> {
        let agent = text(&format!("lakemoor-{}", uuid::Uuid::new_v4()));
        let component = LockComponent {
            r#type: LockType::EXCLUSIVE,
            level: LockLevel::TABLE,
            dbname: text(self.database),
            tablename: Some(text(self.table)),
            operation_type: Some(DataOperationType::NO_TXN),
            ..LockComponent::default()
        };
        let request = LockRequest {
            component: vec![component],
            txnid: None,
            user: user().into(),
            hostname: environment(&["HOSTNAME"]).unwrap_or("unknown".into()).into(),
            agent_info: Some(agent.clone()),
        };
        match self.metastore.lock(request).await {
            Err(lost) if lost.kind == ErrorKind::UnknownOutcome => {
                for pause in LOOKS_AFTER_A_LOST_REPLY {
                    tokio::time::sleep(pause).await;
                    let locks = self.metastore.locks(self.database, self.table).await?;
                    if let Some(ours) = locks.into_iter().find(|lock| lock.agent_info.as_ref() == Some(&agent)) {
                        return Ok(LockResponse { lockid: ours.lockid, state: ours.state });
                    }
                }
                Err(Error::new(ErrorKind::Unreachable, lost.message)
                    .hint(format!("If the table stays locked, release the lock whose agent is {agent}.")))
            }
            answered => answered,
        }
    }

    async fn await_lock(&self, lock: &LockResponse) -> Result<()> {
        let pauses =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(20)).with_max_delay(Duration::from_secs(1));
        let mut pauses = pauses.with_factor(1.5).without_max_times().with_total_delay(Some(LOCK_WAIT)).build();
        let mut state = lock.state;
        while state == LockState::WAITING {
            let pause = pauses.next().ok_or_else(|| {
                let message = format!("another writer has held the table's lock for {} seconds", LOCK_WAIT.as_secs());
                Error::new(ErrorKind::Unavailable, message).hint("Try again. SHOW LOCKS in Hive names the holder.")
            })?;
            tokio::time::sleep(pause).await;
            state = self.metastore.check_lock(lock.lockid).await?.state;
        }
        if state == LockState::ACQUIRED { Ok(()) } else { Err(Error::new(ErrorKind::Conflict, "the lock was refused")) }
    }

    async fn alter(&self, lock: Option<i64>) -> Result<()> {
        let Swap { from, to, table: metadata } = self.swap;
        let moved = || Error::new(ErrorKind::Conflict, "the pointer has moved");
        let encoded = found(self.metastore.encoded_table(self.database, self.table).await)?.ok_or_else(moved)?;
        let mut table = describe(&decode(encoded.clone())?);
        if table.parameter(hive::POINTER) != *from {
            return Err(moved());
        }
        hive::point_at(&mut table.parameters, *from, to, metadata);
        let mut context = vec![("DO_NOT_UPDATE_STATS", "true")];
        match lock {
            // It shows that the lock is still ours, and keeps it for far longer than one call may take.
            Some(lock) => self.metastore.heartbeat(lock).await?,
            None => context.extend([
                ("expected_parameter_key", hive::POINTER),
                ("expected_parameter_value", from.unwrap_or_default()),
            ]),
        }
        let altered =
            self.metastore.alter_table((self.database, self.table), encoded, thrift_map(table.parameters), &context);
        altered.await.map_err(|error| match error.kind {
            _ if error.message.contains("The table has been modified") => Error { kind: ErrorKind::Conflict, ..error },
            // The server may have failed after its database took the change.
            ErrorKind::Unavailable | ErrorKind::Corrupt => Error { kind: ErrorKind::UnknownOutcome, ..error },
            _ => error,
        })
    }
}
