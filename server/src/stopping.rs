//! The news that the server is stopping, for everything that could otherwise wait for ever.

use tokio::sync::watch;

#[derive(Clone)]
pub(crate) struct Stopping(watch::Sender<bool>);

impl Stopping {
    pub(crate) fn new() -> Self {
        Self(watch::Sender::new(false))
    }

    pub(crate) fn begin(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn has_begun(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn wait(&self) {
        // It cannot fail while `self` holds a sender.
        _ = self.0.subscribe().wait_for(|has_begun| *has_begun).await;
    }

    /// What `work` gives, unless the server stops while it waits.
    pub(crate) async fn interrupt<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = self.wait() => None,
        }
    }
}
