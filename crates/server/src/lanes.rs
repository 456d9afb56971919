//! Each running statement has a runtime to itself. Tasks on one runtime wait for each other to yield, whereas the
//! operating system divides the cores fairly among threads, and runs a waking one at once.

use lakemoor_core::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// Plans recurse over expressions, and a statement may chain a thousand operators.
pub const STACK_BYTES: usize = 64 << 20;

/// One that statements can run on.
pub fn runtime(threads: usize) -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_stack_size(STACK_BYTES).enable_all().build().map_err(Error::internal)
}

pub struct Lanes {
    permits: Semaphore,
    /// None is ever shut down, since connections to catalogs and stores live on the one that opened them.
    idle: Mutex<Vec<&'static Runtime>>,
    threads: usize,
    undecided: TaskTracker,
}

pub struct Lane<'a> {
    lanes: &'a Lanes,
    runtime: &'static Runtime,
    _permit: SemaphorePermit<'a>,
}

impl Lanes {
    pub fn new(count: usize, threads: usize) -> Self {
        Self { permits: Semaphore::new(count), idle: Mutex::default(), threads, undecided: TaskTracker::new() }
    }

    /// First come, first served. Hold the token until the statement has ended, or can no longer commit.
    pub async fn take(&self) -> Result<(Lane<'_>, TaskTrackerToken)> {
        let permit = self.permits.acquire().await.map_err(Error::internal)?;
        let idle = self.idle.lock().pop();
        let runtime = match idle {
            Some(runtime) => runtime,
            None => Box::leak(Box::new(runtime(self.threads)?)),
        };
        Ok((Lane { lanes: self, runtime, _permit: permit }, self.undecided.token()))
    }

    pub async fn commits_finished(&self) {
        self.undecided.close();
        self.undecided.wait().await;
    }
}

impl Lane<'_> {
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime.spawn(work)
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.lanes.idle.lock().push(self.runtime);
    }
}
