//! A shared catalog's snapshot, and the runs that renew it: one at a time, in the background.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use futures::FutureExt;
use itertools::Itertools;
use lakemoor_core::{Error, ErrorKind, Journal, Notify, Result};
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::capture::Capture;
use crate::registration::Registration;
use crate::snapshot::Amendment;
use crate::state::{KEPT_RUNS, Memory, Shelf};
use crate::{Describe, NamedCatalog, Run, RunStatus, Snapshot, Trigger};

/// Apart from those of statements and connections, which a large catalog would hold up.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    // Types and metadata are read recursively.
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(64 << 20)
        .thread_name("refresh")
        .enable_all()
        .build()
});

pub(crate) struct Upkeep {
    pub registration: Registration,
    pub describe: Describe,
    pub journal: Journal,
    /// Held while the snapshot is changed and stored, which takes too long to keep its readers waiting.
    shelf: Mutex<Shelf>,
    state: Mutex<State>,
    run_ended: watch::Sender<()>,
    is_down: AtomicBool,
}

#[derive(Default)]
pub(crate) struct State {
    pub memory: Memory,
    pub next_at: Option<DateTime<Utc>>,
    active: Option<AbortHandle>,
    waiting: Option<Run>,
    /// Those since the active run began, which it may have missed.
    amendments: Vec<Amendment>,
    /// The catalog has been edited or deleted, and this is no longer its upkeep.
    is_retired: bool,
    /// Takes what statements that still hold the old catalog find out.
    successor: Option<Arc<Upkeep>>,
}

impl State {
    pub fn runs(&self) -> &VecDeque<Run> {
        &self.memory.runs
    }

    fn next_id(&self) -> u32 {
        self.runs().front().map_or(1, |last| last.id + 1)
    }
}

impl Upkeep {
    pub fn new(
        registration: Registration,
        shelf: Shelf,
        memory: Memory,
        next_at: Option<DateTime<Utc>>,
        describe: Describe,
        journal: Journal,
    ) -> Self {
        let (shelf, state) = (Mutex::new(shelf), Mutex::new(State { memory, next_at, ..State::default() }));
        Self {
            registration,
            describe,
            journal,
            shelf,
            state,
            run_ended: watch::Sender::new(()),
            is_down: AtomicBool::new(false),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }

    /// Returns the id of the run that will do what `wanted` asks for.
    pub fn request(self: &Arc<Self>, catalog: &Arc<NamedCatalog>, wanted: Run, now: DateTime<Utc>) -> Result<u32> {
        let mut state = self.state();
        let id = state.next_id();
        if state.is_retired {
            let message = format!("catalog {} was changed or deleted meanwhile", catalog.name());
            return Err(Error::new(ErrorKind::Conflict, message).hint("Try again."));
        } else if state.active.is_none() {
            self.start(&mut state, catalog, wanted, now)?;
        } else if let Some(waiting) = &mut state.waiting {
            let both = waiting.schemas.take().zip(wanted.schemas);
            waiting.schemas = both.map(|(own, other)| own.into_iter().chain(other).unique().collect());
        } else {
            state.waiting = Some(wanted);
        }
        Ok(id)
    }

    /// Times that were missed give one run, and a time that comes during the run of the one before gives none.
    pub fn start_if_due(self: &Arc<Self>, catalog: &Arc<NamedCatalog>, now: DateTime<Utc>) -> Result<()> {
        let mut state = self.state();
        let is_due = state.next_at.is_some_and(|next| next <= now);
        let Some(schedule) = catalog.definition.schedule.as_ref().filter(|_| is_due) else { return Ok(()) };
        state.next_at = schedule.next_after(now);
        if state.active.is_some() && state.runs().front().is_some_and(|run| run.trigger == Trigger::Scheduled) {
            return Ok(());
        }
        drop(state);
        self.request(catalog, Run::new(Trigger::Scheduled, None, schedule.schemas.clone()), now).map(drop)
    }

    fn start(
        self: &Arc<Self>,
        state: &mut State,
        catalog: &Arc<NamedCatalog>,
        run: Run,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let runtime = RUNTIME.as_ref().map_err(Error::internal)?;
        let run = Run { id: state.next_id(), started_at: now, ..run };
        state.memory.runs.truncate(KEPT_RUNS - 1);
        state.memory.runs.push_front(run.clone());
        let (upkeep, catalog) = (self.clone(), catalog.clone());
        let work = async move {
            let outcome = AssertUnwindSafe(upkeep.capture(&catalog, &run)).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("an internal error stopped the refresh")));
            tokio::task::block_in_place(|| upkeep.finish(&catalog, outcome));
        };
        state.active = Some(runtime.spawn(work).abort_handle());
        Ok(())
    }

    fn report(&self, change: &dyn Fn(&mut Run)) {
        self.state()
            .memory
            .runs
            .front_mut()
            .filter(|run| run.status == RunStatus::Running)
            .into_iter()
            .for_each(change);
    }

    /// `None` for a catalog that differs by caller.
    async fn capture(self: &Arc<Self>, catalog: &NamedCatalog, run: &Run) -> Result<Option<Snapshot>> {
        tokio::task::block_in_place(|| self.shelf.lock().save_run(run, None))?;
        let upkeep = self.clone();
        let notify: Notify = Arc::new(move |warning| upkeep.report(&|run| run.warn(warning.clone())));
        catalog.forget_recent();
        if catalog.definition.uses_session_bearer() {
            notify("each user lists this catalog with their own token, so it has no snapshot".into());
            let reply = catalog.call(&notify, |client| client.namespaces(None)).await;
            return reply.err().filter(Error::is_outage).map_or(Ok(None), Err);
        }
        let previous = self.state().memory.snapshot.clone();
        let capture = Capture { catalog, describe: self.describe, previous: previous.as_deref(), notify: &notify };
        capture.snapshot(run.schemas.as_deref(), &|change| self.report(change)).await.map(Some)
    }

    fn finish(self: &Arc<Self>, catalog: &Arc<NamedCatalog>, outcome: Result<Option<Snapshot>>) {
        if outcome.as_ref().is_err_and(|error| matches!(error.kind, ErrorKind::Denied | ErrorKind::Unauthenticated)) {
            self.amend(Amendment::AllRefused);
        }
        let (shelf, mut state) = (self.shelf.lock(), self.state());
        let Some(mut run) = state.runs().front().cloned().filter(|_| !state.is_retired) else { return };
        let (older, amendments) = (state.memory.snapshot.clone(), std::mem::take(&mut state.amendments));
        drop(state);
        let stored = outcome.and_then(|mut newer| {
            newer.iter_mut().for_each(|newer| amendments.iter().for_each(|amendment| newer.amend(amendment)));
            let mut ended = run.clone();
            ended.succeed(older.as_deref(), newer.as_ref());
            shelf.save_snapshot(older.as_deref(), newer.as_ref(), Some(&ended))?;
            run = ended;
            Ok(newer.map(Arc::new))
        });
        match &stored {
            Ok(_) => catalog.set_health(Ok(())),
            Err(error) => {
                run.fail(error.clone());
                log_if_failed(shelf.save_run(&run, Some(&self.journal.text())));
            }
        }
        self.set_down(stored.as_ref().is_err_and(Error::is_outage));
        tracing::info!(
            catalog = catalog.name(),
            run = run.id,
            tables = run.progress.tables,
            error = run.error,
            "refresh ended"
        );

        let mut state = self.state();
        (state.memory.snapshot, state.active) = (stored.unwrap_or(older), None);
        state.memory.runs.front_mut().into_iter().for_each(|record| record.clone_from(&run));
        if let Some(next) = state.waiting.take() {
            log_if_failed(self.start(&mut state, catalog, next, Utc::now()));
        }
        self.run_ended.send_replace(());
    }

    /// `None` if the catalog was edited or deleted before it began.
    pub async fn outcome_of(&self, id: u32) -> Option<Run> {
        let mut ended = self.run_ended.subscribe();
        loop {
            {
                let state = self.state();
                let run = state.runs().iter().find(|run| run.id == id && run.status != RunStatus::Running);
                if run.is_some() || state.active.is_none() {
                    return run.cloned();
                }
            }
            ended.changed().await.ok()?;
        }
    }

    pub fn is_running(&self) -> bool {
        self.state().active.is_some()
    }

    pub fn is_in_use(&self) -> bool {
        let state = self.state();
        state.memory.snapshot.is_some() || state.active.is_some() || state.successor.is_some()
    }

    pub fn amend(&self, amendment: Amendment) {
        let (shelf, mut state) = (self.shelf.lock(), self.state());
        if let Some(successor) = state.successor.clone() {
            drop((state, shelf));
            return successor.amend(amendment);
        } else if state.active.is_some() {
            state.amendments.push(amendment.clone());
        }
        let Some(older) = state.memory.snapshot.clone().filter(|_| !state.is_retired) else { return };
        drop(state);
        let mut newer = Snapshot::clone(&older);
        newer.amend(&amendment);
        log_if_failed(shelf.save_snapshot(Some(&older), Some(&newer), None));
        self.state().memory.snapshot = Some(Arc::new(newer));
    }

    /// Ends this upkeep, if `store` succeeds. That is given what there is to carry on, and whether a run is cut short;
    /// beside its own result, it returns the upkeep that goes on with the same snapshot, if one does.
    pub fn retire<T>(&self, store: impl FnOnce(&Shelf, Memory, bool) -> Result<(T, Option<Arc<Self>>)>) -> Result<T> {
        let (mut shelf, mut state) = (self.shelf.lock(), self.state());
        let (mut memory, was_running) = (state.memory.clone(), state.active.is_some());
        let cut = memory.runs.front_mut().filter(|run| run.status == RunStatus::Running);
        cut.into_iter().for_each(|run| {
            run.fail(Error::new(ErrorKind::Conflict, "the catalog was changed or deleted during the refresh"))
        });
        state.is_retired = true;
        let stored = MutexGuard::unlocked(&mut state, || store(&shelf, memory.clone(), was_running));
        let (outcome, successor) = stored.inspect_err(|_| state.is_retired = false)?;
        state.active.iter().for_each(AbortHandle::abort);
        (*shelf, *state) = (Shelf::default(), State { memory, is_retired: true, successor, ..State::default() });
        self.run_ended.send_replace(());
        Ok(outcome)
    }
}

/// For a failure that no caller waits to hear of.
pub(crate) fn log_if_failed(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "the state of a catalog is not up to date");
    }
}
