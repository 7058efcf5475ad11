//! The embedded topics.
//!
//! A topic is one sequence of frames, whatever its partitions, so its records have one order.
//! Topics are synced only for a checkpoint: a restart cuts them back to it, and the journal writes
//! the rest again. A topic's directory is named by a number, so no name can reach outside.

mod frame;
mod segments;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(super) use frame::{Frame, read_placed, read_record, write_placed, write_record};
use millrace_connectors::partition_of;
use millrace_plans::Tcq;
pub(super) use segments::{FrameReader, Segments, Tail};
use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind};
use crate::checkpoint::sync_directory;
use crate::signal::lock;

/// A topic as SHOW TOPICS sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDescription {
    /// Its name.
    pub name: String,
    /// How many partitions it has.
    pub partitions: u32,
    /// The replication factor that it was asked for. There is one copy.
    pub replicas: u32,
    /// The records that were ever written to it.
    pub records: u64,
    /// The size of those that it still has.
    pub bytes: u64,
}

/// What a topic is created with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TopicSpec {
    pub name: String,
    pub partitions: u32,
    pub replicas: u32,
}

/// What a checkpoint records of the topics.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedLog {
    next_number: u64,
    topics: Vec<SavedTopic>,
}

#[derive(Serialize, Deserialize)]
struct SavedTopic {
    spec: TopicSpec,
    number: u64,
    range: Range<u64>,
    next_offsets: BTreeMap<i32, i64>,
}

impl SavedLog {
    /// False if it has a number that no server could have come to.
    pub(super) fn is_sound(&self) -> bool {
        const MOST: u64 = 1 << 60;
        let is_sound = |SavedTopic { range, next_offsets, .. }: &SavedTopic| {
            let mut offsets = next_offsets.values().map(|&offset| offset as u64);
            let records = offsets.try_fold(0, u64::checked_add);
            range.start <= range.end && range.end < MOST && records.is_some_and(|it| it < MOST)
        };
        self.next_number < MOST && self.topics.iter().all(is_sound)
    }
}

pub(super) struct Log {
    directory: PathBuf,
    segment_bytes: u64,
    contents: Mutex<Contents>,
}

struct Contents {
    next_number: u64,
    topics: BTreeMap<String, Arc<Topic>>,
}

pub(super) struct Topic {
    pub spec: TopicSpec,
    pub segments: Arc<Segments>,
    number: u64,
    next_offsets: Mutex<BTreeMap<i32, i64>>,
}

impl Log {
    /// Brings the topics in `data_dir` back to what was `saved`.
    pub(super) fn open(
        data_dir: &Path,
        segment_bytes: u64,
        saved: SavedLog,
    ) -> Result<Self, Error> {
        let directory = data_dir.join("topics");
        let mut topics = BTreeMap::new();
        for SavedTopic { spec, number, range, next_offsets } in saved.topics {
            let path = directory.join(number.to_string());
            let segments = Arc::new(Segments::open(path, segment_bytes, range, Tail::Cut)?);
            let topic = Topic { spec, segments, number, next_offsets: Mutex::new(next_offsets) };
            topics.insert(topic.spec.name.clone(), Arc::new(topic));
        }
        let remove_unknown = || {
            fs::create_dir_all(&directory)?;
            for entry in directory.read_dir()? {
                let entry = entry?;
                let number = entry.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
                if number.is_some_and(|found| topics.values().all(|topic| topic.number != found)) {
                    fs::remove_dir_all(entry.path())?;
                }
            }
            sync_directory(data_dir)
        };
        remove_unknown().map_err(|cause| Error::file(&directory, cause))?;
        let contents = Mutex::new(Contents { next_number: saved.next_number, topics });
        Ok(Self { directory, segment_bytes, contents })
    }

    /// Creates a topic, unless one has its name.
    pub(super) fn create(&self, spec: TopicSpec) {
        let Contents { next_number, topics } = &mut *lock(&self.contents);
        topics.entry(spec.name.clone()).or_insert_with(|| {
            let number = std::mem::replace(next_number, *next_number + 1);
            let path = self.directory.join(number.to_string());
            let segments = Arc::new(Segments::new(path, self.segment_bytes));
            Arc::new(Topic { spec, segments, number, next_offsets: Mutex::default() })
        });
    }

    /// Forgets a topic. The caller removes its directory once no checkpoint needs it.
    pub(super) fn delete(&self, name: &str) -> Option<PathBuf> {
        let topic = lock(&self.contents).topics.remove(name)?;
        Some(topic.segments.directory().to_owned())
    }

    pub(super) fn topic(&self, name: &str) -> Result<Arc<Topic>, Error> {
        let missing = || Error::new(ErrorKind::NotFound, format!("topic '{name}' does not exist"));
        let found = lock(&self.contents).topics.get(name).cloned();
        found.or_else(|| Tcq::on_topic(name).map(|_| self.nothing(name))).ok_or_else(missing)
    }

    /// An empty topic that is neither listed nor saved. The dynamic catalog's rows are not in the
    /// log, and come to each reader by another way.
    fn nothing(&self, name: &str) -> Arc<Topic> {
        let spec = TopicSpec { name: name.to_owned(), partitions: 1, replicas: 1 };
        let segments = Arc::new(Segments::new(self.directory.join("none"), self.segment_bytes));
        Arc::new(Topic { spec, segments, number: u64::MAX, next_offsets: Mutex::default() })
    }

    pub(super) fn topics(&self) -> Vec<Arc<Topic>> {
        lock(&self.contents).topics.values().cloned().collect()
    }

    pub(super) fn describe(&self) -> Vec<TopicDescription> {
        let describe = |topic: Arc<Topic>| {
            let TopicSpec { name, partitions, replicas } = topic.spec.clone();
            let records = lock(&topic.next_offsets).values().sum::<i64>() as u64;
            let range = topic.segments.range();
            TopicDescription { name, partitions, replicas, records, bytes: range.end - range.start }
        };
        self.topics().into_iter().map(describe).collect()
    }

    /// The present state, and the files to sync before a checkpoint may rely on it.
    pub(super) fn save(&self) -> (SavedLog, Vec<File>) {
        let Contents { next_number, topics } = &*lock(&self.contents);
        let save = |topic: &Arc<Topic>| SavedTopic {
            spec: topic.spec.clone(),
            number: topic.number,
            range: topic.segments.range(),
            next_offsets: lock(&topic.next_offsets).clone(),
        };
        let saved =
            SavedLog { next_number: *next_number, topics: topics.values().map(save).collect() };
        (saved, topics.values().filter_map(|topic| topic.segments.take_unsynced()).collect())
    }
}

impl Topic {
    /// Gives each record its partition and offset, and writes them as the frame of `epoch`. The
    /// last `window_bytes` of a key do not choose its partition.
    pub(super) fn append(
        &self,
        epoch: u64,
        frame: &mut Frame,
        window_bytes: u8,
    ) -> Result<(), Error> {
        let (count, mut next_offsets) = (self.spec.partitions.max(1), lock(&self.next_offsets));
        // Like Kafka's producer, a batch without keys sticks to one partition.
        let sticky = (next_offsets.values().sum::<i64>() % i64::from(count)) as i32;
        for record in &mut frame.records {
            let key = record.key.as_deref().filter(|_| count > 1);
            let key = key.map(|key| &key[..key.len().saturating_sub(window_bytes.into())]);
            record.partition = key.map_or(sticky, |key| partition_of(key, count));
            let next = next_offsets.entry(record.partition).or_default();
            record.offset = std::mem::replace(next, *next + 1);
        }
        self.segments.append(&frame.encode(epoch))
    }

    /// Like [`Self::append`], for records that have their partitions and offsets from Kafka.
    pub(super) fn copy(&self, epoch: u64, frame: &Frame) -> Result<(), Error> {
        let mut next_offsets = lock(&self.next_offsets);
        next_offsets
            .extend(frame.records.iter().map(|it| (it.partition, it.offset.saturating_add(1))));
        self.segments.append(&frame.encode(epoch))
    }

    /// Says where in Kafka's topic a copy begins.
    pub(super) fn start_at(&self, offsets: BTreeMap<i32, i64>) {
        *lock(&self.next_offsets) = offsets;
    }

    /// The offsets after the last records, and the place after them.
    pub(super) fn end(&self) -> (BTreeMap<i32, i64>, u64) {
        let next_offsets = lock(&self.next_offsets);
        (next_offsets.clone(), self.segments.range().end)
    }

    pub(super) fn cursor(&self, place: u64) -> Cursor {
        let reader = FrameReader::new(self.segments.clone(), place);
        Cursor { segments: self.segments.clone(), reader, ahead: None }
    }
}

/// Reads a topic's frames in order.
pub(super) struct Cursor {
    segments: Arc<Segments>,
    reader: FrameReader,
    /// The place, epoch and contents of a frame that was looked at and not taken.
    ahead: Option<(u64, u64, Frame)>,
}

impl Cursor {
    /// The place of the next frame.
    pub(super) fn place(&self) -> u64 {
        self.ahead.as_ref().map_or(self.reader.place(), |(place, ..)| *place)
    }

    /// The epoch of the next frame, if there is one.
    pub(super) fn next_epoch(&mut self) -> Result<Option<u64>, Error> {
        let place = self.reader.place();
        if self.ahead.is_none()
            && let Some(bytes) = self.reader.next()?
        {
            let unreadable =
                |cause| self.segments.error(format!("frame {place} is unreadable: {cause}"));
            let (epoch, frame) = Frame::decode(&bytes).map_err(unreadable)?;
            self.ahead = Some((place, epoch, frame));
        }
        Ok(self.ahead.as_ref().map(|(_, epoch, _)| *epoch))
    }

    /// The next frame, unless it is of an epoch after `last`.
    pub(super) fn next_until(&mut self, last: u64) -> Result<Option<Frame>, Error> {
        self.next_epoch()?;
        Ok(self.ahead.take_if(|(_, epoch, _)| *epoch <= last).map(|(.., frame)| frame))
    }
}
