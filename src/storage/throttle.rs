//! Bounds the requests in flight to one store, and lowers the bound while the store is throttling.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Stays well inside the usual limit of 1,024 open files.
pub(super) const MOST_REQUESTS: usize = 256;
const LEAST_REQUESTS: usize = 4;

#[derive(Debug)]
pub(super) struct Throttle {
    permits: Semaphore,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    limit: usize,
    /// Permits that exist, free or not. The surplus over the limit is dropped as requests end.
    issued: usize,
    last_cut: Option<Instant>,
}

impl Default for Throttle {
    fn default() -> Self {
        let state = State { limit: MOST_REQUESTS, issued: MOST_REQUESTS, last_cut: None };
        Self { permits: Semaphore::new(MOST_REQUESTS), state: Mutex::new(state) }
    }
}

impl Throttle {
    pub async fn run<T>(&self, request: impl Future<Output = T>) -> T {
        let permit = self.permits.acquire().await;
        let outcome = request.await;
        let mut state = self.state.lock();
        if let (Ok(permit), true) = (permit, state.issued > state.limit) {
            permit.forget();
            state.issued -= 1;
        }
        outcome
    }

    /// Halves the limit when the store throttles a request, and raises it by one otherwise.
    #[cfg_attr(not(feature = "cloud"), allow(dead_code, reason = "only our own clients report"))]
    pub fn observe(&self, throttled: bool) {
        let mut state = self.state.lock();
        // The requests of one burst are all refused together, and count once.
        let calm = state.last_cut.is_none_or(|cut| cut.elapsed() > Duration::from_millis(100));
        match (throttled, calm) {
            (true, true) => {
                (state.limit, state.last_cut) =
                    ((state.limit / 2).max(LEAST_REQUESTS), Some(Instant::now()))
            }
            (false, true) => state.limit = (state.limit + 1).min(MOST_REQUESTS),
            (_, false) => {}
        }
        state.issued -= self.permits.forget_permits(state.issued.saturating_sub(state.limit));
        self.permits.add_permits(state.limit.saturating_sub(state.issued));
        state.issued = state.issued.max(state.limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_refusals_halves_the_limit_once_and_successes_restore_it() {
        let throttle = Throttle::default();
        throttle.observe(true);
        // Keeps the burst going, however slowly the test runs.
        throttle.state.lock().last_cut = Some(Instant::now() + Duration::from_secs(60));
        (0..50).for_each(|_| throttle.observe(true));
        assert_eq!(throttle.permits.available_permits(), MOST_REQUESTS / 2);
        throttle.state.lock().last_cut = None;
        (0..1000).for_each(|_| throttle.observe(false));
        assert_eq!(throttle.permits.available_permits(), MOST_REQUESTS);
    }
}
