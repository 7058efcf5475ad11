//! Rows as envelopes. They are written in the sink's format and read back, so an envelope shows
//! what a consumer of the topic would get.

use millrace_columns::Batch;
use millrace_connectors::{EncodedRows, TopicCodec};

use super::Encoder;

impl Encoder for TopicCodec {
    fn encode(&self, rows: &Batch, failures: &mut Vec<(usize, String)>) -> EncodedRows {
        let (mut bytes, mut ends) = (Vec::new(), Vec::with_capacity(rows.len()));
        for (row, record) in TopicCodec::encode(self, rows).into_iter().enumerate() {
            if let Err(error) = record.and_then(|record| self.write_envelope(&record, &mut bytes)) {
                failures.push((row, error));
            }
            ends.push(bytes.len());
        }
        EncodedRows { bytes, ends }
    }
}
