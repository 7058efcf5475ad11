//! Scalable push queries: they filter and project each frame as it is written. A frame is decoded
//! once for all the taps of a source, and a client with no room is cut off at once.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millrace_runtime::Epoch;

use super::pipeline::Pipeline;
use super::{Client, panicked};
use crate::live::dataflow::Reading;
use crate::live::log::Frame;
use crate::live::shared::Shared;
use crate::live::{End, feed};
use crate::signal::lock;

#[derive(Default)]
pub(in crate::live) struct Taps(Mutex<Vec<Group>>);

/// The taps of one source, and the columns that any of them has needed.
struct Group {
    reading: Reading,
    taps: Vec<(Pipeline, Client)>,
}

impl Taps {
    pub(super) fn add(&self, reading: Reading, pipeline: Pipeline, client: Client) {
        let mut groups = lock(&self.0);
        // A source that gets no records would otherwise keep every tap that it ever had.
        for group in groups.iter_mut() {
            group.taps.retain(|(_, client)| client.queue.ending().is_none());
        }
        groups.retain(|group| !group.taps.is_empty());
        match groups.iter_mut().find(|group| Arc::ptr_eq(&group.reading.reader, &reading.reader)) {
            Some(group) => {
                let wanted = group.reading.wanted.iter_mut().zip(reading.wanted);
                wanted.for_each(|(by_any, by_this)| *by_any |= by_this);
                group.taps.push((pipeline, client));
            }
            None => groups.push(Group { reading, taps: vec![(pipeline, client)] }),
        }
    }

    /// Passes on what an epoch has `written` to each topic.
    pub(in crate::live) fn deliver(&self, shared: &Shared, written: &HashMap<String, Arc<Frame>>) {
        lock(&self.0).retain_mut(|Group { reading: Reading { reader, wanted }, taps }| {
            let Some(frame) = written.get(&reader.source.topic) else { return true };
            let mut rejections = Vec::new();
            let all = (&**frame, 0..frame.len());
            let rows = feed::decode(reader, wanted, all, Epoch::FIRST, &mut rejections);
            taps.retain(|(pipeline, client)| {
                // This is the sequencer's thread, which no client's query may bring down.
                let Ok((result, failures)) =
                    catch_unwind(AssertUnwindSafe(|| pipeline.run(rows.clone())))
                else {
                    client.finish(shared, Err(panicked()));
                    return false;
                };
                client.counters.add(frame.len(), 0, rejections.len() + failures);
                client.send(&result, Duration::ZERO);
                let has_ended = client.queue.ending().is_some();
                if has_ended {
                    client.finish(shared, Ok(End::Closed));
                }
                !has_ended
            });
            !taps.is_empty()
        });
    }
}
