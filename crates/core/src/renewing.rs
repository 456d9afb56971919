use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use crate::Result;

const RENEW_EARLY_BY: Duration = Duration::from_secs(300);

/// A token or a set of credentials, and how long it lasts.
#[derive(Debug)]
pub struct Lease<T> {
    pub value: T,
    renew_at: Option<SystemTime>,
    expires_at: Option<SystemTime>,
}

impl<T> Lease<T> {
    pub fn new(value: T, expires_at: Option<SystemTime>) -> Self {
        // A short lease is used for half of its life, or it would be renewed on every request.
        let renew_at = expires_at.map(|end| {
            let lifetime = end.duration_since(SystemTime::now()).unwrap_or_default();
            end - RENEW_EARLY_BY.min(lifetime / 2)
        });
        Self { value, renew_at, expires_at }
    }
}

fn has_passed(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}

/// Holds a lease and renews it early, once for all the tasks that use it.
#[derive(Debug)]
pub struct Renewing<T>(Mutex<Option<Arc<Lease<T>>>>);

impl<T> Renewing<T> {
    pub fn new(first: Option<Lease<T>>) -> Self {
        Self(Mutex::new(first.map(Arc::new)))
    }

    /// The current lease. `renew` is awaited only if there is none, or it is near its end.
    pub async fn get(&self, renew: impl Future<Output = Result<Lease<T>>>) -> Result<Arc<Lease<T>>> {
        let mut held = self.0.lock().await;
        if let Some(lease) = held.as_ref().filter(|lease| !has_passed(lease.renew_at)) {
            return Ok(lease.clone());
        }
        match renew.await {
            Ok(lease) => Ok(held.insert(Arc::new(lease)).clone()),
            // An early renewal may fail while the lease is still good.
            Err(error) => held.clone().filter(|lease| !has_passed(lease.expires_at)).ok_or(error),
        }
    }

    /// Forgets a lease that a service refused, unless another task has already replaced it.
    pub async fn reject(&self, refused: &Arc<Lease<T>>) {
        self.0.lock().await.take_if(|held| Arc::ptr_eq(held, refused));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn get(renewing: &Renewing<u8>, next: u8) -> Arc<Lease<u8>> {
        renewing.get(async { Ok(Lease::new(next, None)) }).await.unwrap()
    }

    #[tokio::test]
    async fn a_lapsed_lease_is_renewed_and_a_good_one_is_kept() {
        let renewing = Renewing::new(Some(Lease::new(1, Some(SystemTime::now()))));
        assert_eq!(get(&renewing, 2).await.value, 2);
        assert_eq!(get(&renewing, 3).await.value, 2);
    }

    #[tokio::test]
    async fn two_refusals_of_one_lease_cause_one_renewal() {
        let renewing = Renewing::new(None);
        let first = get(&renewing, 1).await;
        renewing.reject(&first).await;
        assert_eq!(get(&renewing, 2).await.value, 2);
        renewing.reject(&first).await;
        assert_eq!(get(&renewing, 3).await.value, 2);
    }
}
