//! A statement's life on the server, whatever its protocol: admission, time-outs, cancellation and back-pressure.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::{Control, Description, Output, Parameter, Request, Session};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::sessions::Lease;
use crate::{Peer, Server, over_limit, shutting_down};

const BATCHES_AHEAD: usize = 2;

/// A session in a client's hands.
#[derive(Clone)]
pub struct Call {
    pub server: Arc<Server>,
    pub lease: Lease,
    pub peer: Peer,
    pub timeout: Duration,
    pub is_read_only: bool,
}

/// Work that is queued or running.
pub struct Job {
    pub control: Arc<Control>,
    stopped: CancellationToken,
    /// When its client last took a part of the result.
    read_at: Mutex<Instant>,
}

impl Job {
    /// False if it has begun to commit.
    pub fn stop(&self, reason: Error) -> bool {
        let is_stopped = self.control.stop(reason);
        if is_stopped {
            self.stopped.cancel();
        }
        is_stopped
    }

    pub fn note_reading(&self) {
        *self.read_at.lock() = Instant::now();
    }

    /// For a reason that the work finds itself. It then goes into the statement's record.
    fn fail(&self, reason: Error) -> Error {
        self.control.stop(reason.clone());
        reason
    }
}

/// Dropping it stops the job.
struct Pending<T> {
    job: Arc<Job>,
    outcome: oneshot::Receiver<Result<T>>,
    _under_way: TaskTrackerToken,
}

impl<T> Pending<T> {
    async fn outcome(&mut self) -> Result<T> {
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Error::crashed()))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.job.stop(Error::cancelled());
    }
}

pub enum Head {
    Done,
    Count(u64),
    Rows(SchemaRef),
}

/// A statement that has been planned. Its rows are computed as they are read, and dropping it cancels it.
pub struct Execution {
    pub head: Head,
    pub job: Arc<Job>,
    pub lease: Lease,
    batches: mpsc::Receiver<RecordBatch>,
    pending: Pending<()>,
    outcome: Option<Result<()>>,
}

impl Execution {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.job.note_reading();
        // The caller encodes on a thread that other connections share.
        tokio::task::yield_now().await;
        if self.outcome.is_none() {
            tokio::select! {
                biased;
                outcome = self.pending.outcome() => self.outcome = Some(outcome),
                Some(batch) = self.batches.recv() => return Ok(Some(batch)),
            }
        }
        self.outcome.clone().unwrap_or(Ok(())).map(|()| self.batches.try_recv().ok())
    }

    /// Reads it to its end, and returns the number of rows that it wrote.
    pub async fn finish(mut self) -> Result<u64> {
        while self.next().await?.is_some() {}
        Ok(if let Head::Count(rows) = self.head { rows } else { 0 })
    }
}

/// A statement that never gets its turn still gets its record.
struct Unstarted(Option<(Arc<Session>, Request)>);

impl Drop for Unstarted {
    fn drop(&mut self) {
        self.0.iter().for_each(|(session, request)| session.log_unstarted(request));
    }
}

impl Call {
    pub fn new(server: &Arc<Server>, lease: Lease, peer: Peer) -> Self {
        Self { server: server.clone(), lease, peer, timeout: server.limits.statement_timeout, is_read_only: false }
    }

    fn request(&self, sql: &str, parameters: Vec<Parameter>) -> Result<Request> {
        let client = format!("{} {}", self.peer.protocol.name(), self.peer.address);
        self.server.check_size(sql.len())?;
        Ok(Request { parameters, client, is_read_only: self.is_read_only, ..Request::new(sql) })
    }

    pub async fn describe(&self, sql: &str, parameters: Vec<Parameter>) -> Result<Description> {
        let (request, session) = (self.request(sql, parameters)?, self.lease.session.clone());
        let job = self.job(request.control.clone());
        self.spawn(job, false, async move { session.describe(&request).await }).outcome().await
    }

    /// For work that is no statement, such as a protocol's own listing.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.spawn(self.job(Arc::default()), false, work).outcome().await
    }

    pub async fn execute(&self, sql: &str, parameters: Vec<Parameter>) -> Result<Execution> {
        let request = self.request(sql, parameters)?;
        let job = self.job(request.control.clone());
        let ((announce, head), (sender, batches)) = (oneshot::channel(), mpsc::channel(BATCHES_AHEAD));
        let unstarted = Unstarted(Some((self.lease.session.clone(), request)));
        let work = produce(self.server.clone(), job.clone(), unstarted, announce, sender);
        let mut pending = self.spawn(job.clone(), true, work);
        let (mut head, mut outcome) = (head, None);
        let head = tokio::select! {
            biased;
            Ok(head) = &mut head => head,
            ended = pending.outcome() => {
                outcome = Some(ended.map(Ok)?);
                head.try_recv().map_err(|_| Error::crashed())?
            }
        };
        Ok(Execution { head, job, lease: self.lease.clone(), batches, pending, outcome })
    }

    fn job(&self, control: Arc<Control>) -> Arc<Job> {
        let job = Arc::new(Job { control, stopped: CancellationToken::new(), read_at: Mutex::new(Instant::now()) });
        self.lease.set_latest(&job);
        job
    }

    fn spawn<T: Send + 'static>(
        &self,
        job: Arc<Job>,
        is_statement: bool,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let ((report, outcome), call, own, started) = (oneshot::channel(), self.clone(), job.clone(), Instant::now());
        // A statement that is committing outlives its client, and a shutdown waits for it.
        self.server.statements.spawn(async move {
            let report = |outcome: Result<T>| {
                // A statement that fails to be prepared ends there.
                if is_statement || outcome.is_err() {
                    call.server.metrics.statement_ended(call.peer.protocol, outcome.as_ref().err(), started.elapsed());
                }
                report.send(outcome).ok();
            };
            call.supervise(&own, work, report).await;
        });
        Pending { job, outcome, _under_way: self.server.statements.token() }
    }

    /// Runs beside the connections, so that it acts even while the work does not yield.
    async fn supervise<T: Send + 'static>(
        &self,
        job: &Job,
        work: impl Future<Output = Result<T>> + Send + 'static,
        report: impl FnOnce(Result<T>),
    ) {
        let (server, share) = (&self.server, &self.lease.share);
        let mut stopped = std::pin::pin!(self.stopped(job));
        let admitted = async {
            let most = server.limits.max_queued_per_user;
            if server.draining.is_cancelled() {
                return Err(shutting_down());
            } else if share.queued.get() >= most {
                let error = over_limit(ErrorKind::Throttled, "too many statements wait", "max_queued_per_user", most);
                return Err(error.hint("Wait for some of yours to end."));
            }
            let _queued = (share.queued.count(), server.metrics.queued.count());
            Ok((share.running.acquire().await.map_err(Error::internal)?, server.lanes.take().await?))
        };
        let admitted = tokio::select! {
            admitted = admitted => admitted,
            reason = &mut stopped => Err(reason),
        };
        let (permit, (lane, undecided)) = match admitted {
            Ok(admitted) => admitted,
            Err(reason) => {
                let reason = job.fail(reason);
                drop(work);
                return report(Err(reason));
            }
        };
        let (running, mut task) = (server.metrics.running.count(), lane.spawn(work));
        tokio::select! {
            biased;
            ended = &mut task => {
                drop((running, lane, permit));
                report(ended.unwrap_or_else(|_| Err(Error::crashed())));
            }
            reason = stopped => {
                task.abort();
                drop(undecided);
                report(Err(reason));
                // The lane is free only when its threads are.
                task.await.ok();
            }
        }
    }

    /// Why the job must stop. It never returns for one that is committing.
    async fn stopped(&self, job: &Job) -> Error {
        let reason = tokio::select! {
            () = job.stopped.cancelled() => Error::cancelled(),
            () = self.server.stopping.cancelled() => Error { kind: ErrorKind::Cancelled, ..shutting_down() },
            () = tokio::time::sleep(self.timeout) => {
                let message = format!("the statement timed out: statement_timeout is {:?}", self.timeout);
                Error::new(ErrorKind::Cancelled, message)
            }
        };
        job.stop(reason);
        match job.control.reason_to_stop() {
            Some(reason) => reason.clone(),
            None => std::future::pending().await,
        }
    }
}

async fn produce(
    server: Arc<Server>,
    job: Arc<Job>,
    mut unstarted: Unstarted,
    announce: oneshot::Sender<Head>,
    batches: mpsc::Sender<RecordBatch>,
) -> Result<()> {
    let (session, request) = unstarted.0.take().ok_or_else(Error::crashed)?;
    let (head, rows) = match session.submit(&request).await? {
        Output::Done => (Head::Done, None),
        Output::Count(rows) => (Head::Count(rows), None),
        Output::Rows(rows) => (Head::Rows(rows.schema), Some(rows.batches)),
    };
    announce.send(head).ok();
    let Some(mut rows) = rows else { return Ok(()) };
    let (limits, mut sent) = (&server.limits, 0);
    while let Some(batch) = rows.next().await.transpose()? {
        sent += batch.num_rows();
        if sent > limits.max_result_rows {
            let error = over_limit(ErrorKind::TooLarge, "too many rows", "max_result_rows", limits.max_result_rows);
            return Err(job.fail(error.hint("Add a LIMIT, or COPY the result to a file.")));
        }
        job.note_reading();
        let deadline = || *job.read_at.lock() + limits.client_timeout;
        let place = loop {
            match timeout_at(deadline(), batches.reserve()).await {
                Ok(place) => break place.map_err(|_| Error::cancelled())?,
                Err(_) if deadline() > Instant::now() => {}
                Err(_) => {
                    let message = format!("the client stopped reading: client_timeout is {:?}", limits.client_timeout);
                    return Err(job.fail(Error::new(ErrorKind::Cancelled, message)));
                }
            }
        };
        place.send(batch);
    }
    Ok(())
}

impl Server {
    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > self.limits.max_statement_size { Err(self.too_large()) } else { Ok(()) }
    }

    pub(crate) fn too_large(&self) -> Error {
        over_limit(
            ErrorKind::TooLarge,
            "the statement has too many bytes",
            "max_statement_size",
            self.limits.max_statement_size,
        )
        .hint("Split it, or read its data from a file.")
    }
}
