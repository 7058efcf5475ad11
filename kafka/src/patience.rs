//! How long to wait for a service that does not answer.
//!
//! A command that is starting should fail, since the address is probably wrong. One that is
//! running should wait, since the service will be back and failing would cure nothing.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{KafkaError, lock};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// An outage is reported when it begins, and then this often.
const REMINDER: Duration = Duration::from_secs(30);

/// The policy for outages, which the clients of one command share.
pub struct Patience {
    limit: Mutex<Option<Duration>>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
    last_report: Mutex<Option<Instant>>,
}

impl Patience {
    /// Gives up on a request after `limit`. `warn` hears of trouble that is not an error yet.
    pub fn new(limit: Duration, warn: impl Fn(&str) + Send + Sync + 'static) -> Arc<Self> {
        let (limit, warn) = (Mutex::new(Some(limit)), Box::new(warn));
        Arc::new(Self { limit, warn, last_report: Mutex::default() })
    }

    /// From here on, waits out every outage, however long.
    pub fn never_give_up(&self) {
        *lock(&self.limit) = None;
    }

    /// Tells the user something.
    pub fn warn(&self, message: &str) {
        (self.warn)(message);
    }

    /// Repeats `attempt` until it succeeds, fails for good, or patience runs out.
    pub(crate) fn retry<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let outcome = attempt();
            let limit = *lock(&self.limit);
            match (&outcome, limit) {
                (Err(KafkaError::Unavailable(cause) | KafkaError::Denied(cause)), None) => {
                    self.report_outage(cause);
                }
                (Err(KafkaError::Unavailable(_)), Some(limit)) if started.elapsed() < limit => {}
                _ => return outcome,
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// For an `error` of something that tries again by itself. It fails if waiting is no cure.
    pub(crate) fn tolerate(&self, error: KafkaError) -> Result<(), KafkaError> {
        match error {
            KafkaError::Unavailable(cause) | KafkaError::Denied(cause) => {
                self.report_outage(&cause);
                Ok(())
            }
            lasting => Err(lasting),
        }
    }

    /// Says why the command is waiting, unless that was said a moment ago.
    pub fn report_outage(&self, cause: &str) {
        let mut last = lock(&self.last_report);
        if last.is_none_or(|last| last.elapsed() >= REMINDER) {
            *last = Some(Instant::now());
            self.warn(&format!("{cause}; waiting and trying again"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail_twice(error: &KafkaError, patience: &Patience) -> Result<u32, KafkaError> {
        let mut attempts = 0;
        patience.retry(|| {
            attempts += 1;
            if attempts > 2 { Ok(attempts) } else { Err(error.clone()) }
        })
    }

    #[test]
    fn only_a_running_command_waits_without_end_and_nobody_waits_on_a_refusal() {
        let warnings = Arc::new(Mutex::new(Vec::new()));
        let heard = warnings.clone();
        let patience = Patience::new(Duration::ZERO, move |it| lock(&heard).push(it.to_owned()));
        let down = KafkaError::Unavailable("down".into());
        let (denied, refused) =
            (KafkaError::Denied("who?".into()), KafkaError::Refused("no".into()));
        assert_eq!(fail_twice(&down, &patience), Err(down.clone()));
        assert_eq!(fail_twice(&denied, &patience), Err(denied.clone()));

        patience.never_give_up();
        assert_eq!(fail_twice(&down, &patience), Ok(3));
        assert_eq!(fail_twice(&denied, &patience), Ok(3));
        assert_eq!(fail_twice(&refused, &patience), Err(refused));
        assert_eq!(*lock(&warnings), ["down; waiting and trying again"]);
    }
}
