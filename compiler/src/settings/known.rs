//! Every property that a ksqlDB script may set, and what it does here.

use super::format_named;

/// What setting a property does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// The compiler reads it, and writes the consequences into the plan.
    Compiling,
    /// The plan records it for whatever runs the query.
    Running,
    /// It would change results, and only this value is implemented.
    Fixed(&'static str),
    /// Something else does its job, as the text says.
    Replaced(&'static str),
    /// It tunes Kafka Streams or a Java client.
    Tuning,
    /// It configures a ksqlDB server.
    Server,
}

/// The values that a property takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Values {
    Text,
    Positive,
    Format,
    OneOf(&'static [&'static str]),
}

impl Values {
    pub(super) fn admit(self, value: &str) -> bool {
        match self {
            Self::Text => true,
            Self::Positive => value.parse::<i32>().is_ok_and(|number| number > 0),
            Self::Format => format_named(value).is_some(),
            Self::OneOf(words) => words.iter().any(|word| word.eq_ignore_ascii_case(value)),
        }
    }

    pub(super) fn describe(self) -> String {
        match self {
            Self::Text => "text".to_owned(),
            Self::Positive => format!("a whole number from 1 to {}", i32::MAX),
            Self::Format => "the name of a format".to_owned(),
            Self::OneOf(words) => format!("'{}'", words.join("' or '")),
        }
    }
}

const FLAG: Values = Values::OneOf(&["true", "false"]);
const GUARANTEES: Values =
    Values::OneOf(&["at_least_once", "exactly_once", "exactly_once_beta", "exactly_once_v2"]);
const ON_ERROR: Effect = Effect::Replaced("run with `--on-error skip` or `--on-error fail`");
const EMIT: Effect = Effect::Replaced("`--emit` chooses how often a table's row is written");

const PROPERTIES: &[(&str, Values, Effect)] = &[
    ("sql.semantics", Values::OneOf(&["ksqldb", "standard"]), Effect::Compiling),
    ("sql.recursion.max.rounds", Values::Positive, Effect::Compiling),
    ("ksql.create.or.replace.enabled", FLAG, Effect::Compiling),
    ("ksql.functions.collect_list.limit", Values::Positive, Effect::Compiling),
    ("ksql.functions.collect_set.limit", Values::Positive, Effect::Compiling),
    ("ksql.headers.columns.enabled", FLAG, Effect::Compiling),
    ("ksql.insert.into.values.enabled", FLAG, Effect::Compiling),
    ("ksql.output.topic.name.prefix", Values::Text, Effect::Compiling),
    ("ksql.persistence.default.format.key", Values::Format, Effect::Compiling),
    ("ksql.persistence.default.format.value", Values::Format, Effect::Compiling),
    ("ksql.persistence.wrap.single.values", FLAG, Effect::Compiling),
    ("ksql.source.table.materialization.enabled", FLAG, Effect::Compiling),
    ("ksql.timestamp.throw.on.invalid", FLAG, Effect::Compiling),
    ("auto.offset.reset", Values::OneOf(&["earliest", "latest", "none"]), Effect::Running),
    ("ksql.runtime.feature.shared.enabled", FLAG, Effect::Running),
    ("sql.idle.timeout.ms", Values::Positive, Effect::Running),
    ("processing.guarantee", GUARANTEES, Effect::Running),
    ("ksql.cast.strings.preserve.nulls", FLAG, Effect::Fixed("true")),
    ("ksql.functions.substring.legacy.args", FLAG, Effect::Fixed("false")),
    ("ksql.json_sr.converter.deserializer.enabled", FLAG, Effect::Fixed("true")),
    ("ksql.lambdas.enabled", FLAG, Effect::Fixed("true")),
    ("ksql.nested.error.set.null", FLAG, Effect::Fixed("true")),
    ("ksql.rowpartition.rowoffset.enabled", FLAG, Effect::Fixed("true")),
    ("ksql.suppress.enabled", FLAG, Effect::Fixed("true")),
    ("ksql.variable.substitution.enable", FLAG, Effect::Fixed("true")),
    ("ksql.fail.on.deserialization.error", FLAG, ON_ERROR),
    ("ksql.fail.on.production.error", FLAG, ON_ERROR),
    ("cache.max.bytes.buffering", Values::Text, EMIT),
    ("statestore.cache.max.bytes", Values::Text, EMIT),
    ("num.stream.threads", Values::Text, Effect::Replaced("run with `--workers`")),
];

const TUNING: &str = "
    acceptable.recovery.lag acks allow.auto.create.topics application.id application.server
    auto.commit.interval.ms batch.size bootstrap.servers buffer.memory
    buffered.records.per.partition built.in.metrics.version check.crcs client.dns.lookup client.id
    client.rack commit.interval.ms compression.type connections.max.idle.ms default.api.timeout.ms
    default.deserialization.exception.handler default.dsl.store default.key.serde
    default.production.exception.handler default.timestamp.extractor default.value.serde
    delivery.timeout.ms enable.auto.commit enable.idempotence exclude.internal.topics
    fetch.max.bytes fetch.max.wait.ms fetch.min.bytes group.id group.instance.id
    heartbeat.interval.ms interceptor.classes isolation.level linger.ms max.block.ms
    max.in.flight.requests.per.connection max.partition.fetch.bytes max.poll.interval.ms
    max.poll.records max.request.size max.task.idle.ms max.warmup.replicas metadata.max.age.ms
    metadata.max.idle.ms metric.reporters metrics.num.samples metrics.recording.level
    metrics.sample.window.ms num.standby.replicas partition.assignment.strategy partitioner.class
    poll.ms probing.rebalance.interval.ms receive.buffer.bytes reconnect.backoff.max.ms
    reconnect.backoff.ms repartition.purge.interval.ms replication.factor request.timeout.ms retries
    retry.backoff.ms rocksdb.config.setter security.protocol send.buffer.bytes session.timeout.ms
    state.cleanup.delay.ms state.dir task.timeout.ms topology.optimization transaction.timeout.ms
    upgrade.from window.size.ms windowstore.changelog.additional.retention.ms
    __emit.interval.ms.kstreams.outer.join.spurious.results.fix__
    __emit.interval.ms.kstreams.windowed.aggregation__";

const SERVER: &str = "
    ksql.access.validator.enable ksql.advertised.listener ksql.endpoint.migrate.query
    ksql.extension.dir ksql.new.query.planner.enabled ksql.persistent.prefix
    ksql.properties.overrides.denylist ksql.pull.queries.enable ksql.query.error.max.queue.size
    ksql.query.persistent.active.limit ksql.query.persistent.max.bytes.buffering.total
    ksql.query.pull.consistency.token.enabled ksql.query.pull.enable.standby.reads
    ksql.query.pull.interpreter.enabled ksql.query.pull.limit.clause.enabled
    ksql.query.pull.max.allowed.offset.lag ksql.query.pull.max.concurrent.requests
    ksql.query.pull.max.hourly.bandwidth.megabytes ksql.query.pull.max.qps
    ksql.query.pull.metrics.enabled ksql.query.pull.range.scan.enabled
    ksql.query.pull.router.thread.pool.size ksql.query.pull.stream.enabled
    ksql.query.pull.table.scan.enabled ksql.query.pull.thread.pool.size
    ksql.query.retry.backoff.initial.ms ksql.query.retry.backoff.max.ms
    ksql.query.status.running.threshold.seconds ksql.query.transient.max.bytes.buffering.total
    ksql.queryanonymizer.logs_enabled ksql.readonly.topics
    ksql.service.id ksql.shared.runtimes.count ksql.sink.partitions ksql.sink.replicas
    ksql.sink.window.change.log.additional.retention ksql.streams.shutdown.timeout.ms
    ksql.suppress.buffer.size.bytes ksql.transient.prefix ksql.udf.collect.metrics
    ksql.udf.enable.security.manager ksql.udfs.enabled ksql.websocket.connection.max.timeout.ms";

/// Families whose members are too many, or too free, to list.
const FAMILIES: [(&str, Effect); 20] = [
    ("confluent.", Effect::Tuning),
    ("rack.aware.", Effect::Tuning),
    ("sasl.", Effect::Tuning),
    ("ssl.", Effect::Tuning),
    ("topic.", Effect::Tuning),
    ("ksql.assert.", Effect::Server),
    ("ksql.authorization.", Effect::Server),
    ("ksql.connect.", Effect::Server),
    ("ksql.error.classifier.", Effect::Server),
    ("ksql.heartbeat.", Effect::Server),
    ("ksql.hidden.", Effect::Server),
    ("ksql.internal.", Effect::Server),
    ("ksql.logging.", Effect::Server),
    ("ksql.metastore.", Effect::Server),
    ("ksql.metrics.", Effect::Server),
    ("ksql.query.push.", Effect::Server),
    ("ksql.schema.registry.", Effect::Server),
    ("ksql.security.", Effect::Server),
    ("ksql.server.", Effect::Server),
    ("ksql.transient.query.", Effect::Server),
];

/// The canonical name of the property that lower-case `name` spells, and what is known of it.
pub(super) fn find(name: &str) -> Option<(String, Values, Effect)> {
    [name, without_client_prefix(name)].into_iter().find_map(|name| {
        if let Some((_, values, effect)) = PROPERTIES.iter().find(|(known, ..)| *known == name) {
            return Some((name.to_owned(), *values, *effect));
        }
        let lists = [(TUNING, Effect::Tuning), (SERVER, Effect::Server)].into_iter();
        let listed = lists.filter(|(list, _)| list.split_whitespace().any(|known| known == name));
        let related = FAMILIES.into_iter().filter(|(prefix, _)| name.starts_with(prefix));
        listed.chain(related).next().map(|(_, effect)| (name.to_owned(), Values::Text, effect))
    })
}

/// ksqlDB takes a Kafka property bare, or addressed to Kafka Streams or to one of its clients.
pub(super) fn without_client_prefix(name: &str) -> &str {
    let name = name.strip_prefix("ksql.streams.").unwrap_or(name);
    let clients = [
        "producer.",
        "consumer.",
        "main.consumer.",
        "restore.consumer.",
        "global.consumer.",
        "admin.",
    ];
    clients.into_iter().find_map(|client| name.strip_prefix(client)).unwrap_or(name)
}

pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
    let listed = [TUNING, SERVER].into_iter().flat_map(str::split_whitespace);
    PROPERTIES.iter().map(|(name, ..)| *name).chain(listed)
}
