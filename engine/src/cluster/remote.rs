//! A chunk that another process holds. Its records stay there, unless one of them is rejected.

use std::sync::{Arc, OnceLock};

use super::Peer;
use super::message::Order;
use crate::input::{Bookmark, DecodedChunk, RawChunk};
use crate::merge::{ChunkId, Detail};
use crate::rejects::Location;

/// Records are fetched so many at a time, since rejections come in crowds.
const PAGE_RECORDS: usize = 256;

/// What it cannot fetch is blank. The run has failed then, and no checkpoint will cover it.
pub(super) struct RemoteChunk {
    holder: Arc<Peer>,
    id: ChunkId,
    len: usize,
    pages: Vec<OnceLock<Vec<Detail>>>,
}

impl RemoteChunk {
    pub(super) fn new(holder: Arc<Peer>, id: ChunkId, len: usize) -> Self {
        let pages = (0..len.div_ceil(PAGE_RECORDS)).map(|_| OnceLock::new()).collect();
        Self { holder, id, len, pages }
    }

    fn detail(&self, record: usize) -> &Detail {
        let page = self.pages[record / PAGE_RECORDS].get_or_init(|| {
            let start = record - record % PAGE_RECORDS;
            let order = Order::Describe(self.id, start..self.len.min(start + PAGE_RECORDS));
            let mut page: Vec<Detail> = self.holder.ask(&order)().unwrap_or_default();
            page.resize_with(PAGE_RECORDS, Detail::default);
            page
        });
        &page[record % PAGE_RECORDS]
    }
}

impl RawChunk for RemoteChunk {
    fn decode(&self) -> DecodedChunk {
        unreachable!("a chunk is decoded by its holder")
    }

    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a> {
        match self.detail(record) {
            #[cfg(feature = "kafka")]
            Detail { partition: Some((topic, partition)), number, .. } => {
                Location::Offset { topic, partition: *partition, offset: number.cast_signed() }
            }
            Detail { number, .. } => Location::Line { input, line: *number },
        }
    }

    fn bytes(&self, record: usize) -> &[u8] {
        &self.detail(record).bytes
    }

    fn time_of(&self, record: usize) -> Option<i64> {
        self.detail(record).time
    }

    fn bookmark(&self, taken: usize) -> Bookmark {
        let reply = self.holder.ask(&Order::Bookmark(self.id, taken))();
        let bookmark = reply.and_then(|(place, skip): (String, usize)| {
            Some(Bookmark { place: self.holder.parse(&place)?, skip })
        });
        bookmark.unwrap_or_default()
    }
}

impl Drop for RemoteChunk {
    fn drop(&mut self) {
        self.holder.tell(&Order::Forget(self.id));
    }
}
