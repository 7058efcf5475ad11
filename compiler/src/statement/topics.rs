//! Topics: their names and sizes, and the rule that no query may feed itself through them.

use std::collections::HashSet;

use millrace_plans::{Query, Source, SourceKind};

use super::Execution;
use super::properties::Properties;
use crate::{Diagnostic, Span, TopicInfo};

const MAX_TOPIC_LENGTH: usize = 249;

impl Execution<'_> {
    /// The topic, if it exists already or an earlier statement made it.
    pub(super) fn existing_topic(&self, name: &str) -> Option<TopicInfo> {
        self.environment.topic(name).or_else(|| self.session.topics.get(name).copied())
    }

    /// Gives `source` its topic's size. What exists wins over what is asked for, and that over
    /// what `source` came with.
    pub(super) fn size_topic(
        &mut self,
        source: &mut Source,
        properties: &Properties,
    ) -> Result<(), Diagnostic> {
        let existing = self.existing_topic(&source.topic).unwrap_or_default();
        let counts = [
            ("PARTITIONS", existing.partitions, &mut source.partitions),
            ("REPLICAS", existing.replicas, &mut source.replicas),
        ];
        for (name, actual, count) in counts {
            let asked = properties.value(name);
            *count = actual.or(asked).or(*count);
            if let (Some(property), Some(actual)) = (properties.get(name), actual)
                && asked != Some(actual)
            {
                let topic = &source.topic;
                let message = format!("{name} has no effect: topic '{topic}' exists with {actual}");
                self.remarks.push(Diagnostic::warning("topic-exists", property.span, message));
            }
        }
        let is_compacted = source.kind == SourceKind::Table && source.window.is_none();
        if let Some(retention) = properties.get("RETENTION_MS").filter(|_| is_compacted) {
            return Err(retention.error("does not apply to a table without a window"));
        }
        let retention = properties.value("RETENTION_MS").or(source.retention_ms);
        source.retention_ms = retention.filter(|_| !is_compacted);
        // ksqlDB adds these when it echoes a statement, so scripts that were copied from it have them.
        let echoed = ["CLEANUP_POLICY", "SOURCE_CONNECTOR"].map(|name| properties.get(name));
        for property in echoed.into_iter().flatten() {
            let message = format!("{} has no effect", property.name);
            self.remarks.push(Diagnostic::note("no-effect", property.span, message));
        }
        Ok(())
    }

    /// Refuses a query if what it writes to `sink` would come back to it.
    pub(super) fn check_no_cycle(
        &self,
        query: &Query,
        sink: &Source,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let topic_of = |name: &str| self.session.catalog.source(name).map(|s| s.topic.as_str());
        let others: Vec<_> = self.session.queries().filter(|other| other.id != query.id).collect();
        let (mut reached, mut pending) = (HashSet::new(), vec![sink.topic.as_str()]);
        while let Some(topic) = pending.pop() {
            let is_on_topic = |scan: &&millrace_plans::Scan| topic_of(&scan.source) == Some(topic);
            if let Some(scan) = query.scans().find(is_on_topic) {
                let (sink, source) = (&sink.name, &scan.source);
                let message =
                    format!("what this writes to `{sink}` comes back to it in `{source}`");
                return Err(Diagnostic::error("query-cycle", span, message)
                    .with_help("WITH RECURSIVE computes a result that depends on itself"));
            }
            let readers =
                others.iter().filter(|other| other.scans().any(|scan| is_on_topic(&scan)));
            let written = readers.filter_map(|reader| topic_of(reader.sink.as_ref()?));
            pending.extend(written.filter(|topic| reached.insert(*topic)));
        }
        Ok(())
    }
}

/// KAFKA_TOPIC, or else `default`, if Kafka would accept it. `span` is where `default` is from.
pub(super) fn topic_name(
    properties: &Properties,
    default: &str,
    span: Span,
) -> Result<String, Diagnostic> {
    let given = properties.get("KAFKA_TOPIC");
    let (name, span) = given.map_or((default, span), |given| (&given.text, given.span));
    let is_valid = (1..=MAX_TOPIC_LENGTH).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'));
    if is_valid {
        return Ok(name.to_owned());
    }
    let help =
        format!("give KAFKA_TOPIC up to {MAX_TOPIC_LENGTH} of a-z, A-Z, 0-9, `.`, `_` and `-`");
    Err(Diagnostic::error("invalid-topic", span, format!("'{name}' cannot name a topic"))
        .with_help(help))
}
