import com.fasterxml.jackson.core.*;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.Stores;

/**
 * The queries of this folder, written by hand for Kafka Streams.
 *
 * <p>Arguments: BROKER QUERY THREADS STATE_DIR OUTPUT... It takes the whole input once for each
 * output topic, and prints what that cost. So the first pass warms the JVM for the others.
 */
public class Job {
    static final JsonFactory JSON = new JsonFactory();
    static final Duration WINDOW = Duration.ofSeconds(10), GRACE = Duration.ofSeconds(2);

    record Moment(long wallNanos, long cpuNanos) {
        static Moment now() {
            Duration cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow();
            return new Moment(System.nanoTime(), cpu.toNanos());
        }
    }

    public static void main(String[] args) throws Exception {
        String broker = args[0], query = args[1];
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", broker))) {
            for (String output : Arrays.asList(args).subList(4, args.length)) {
                Properties settings = settings(broker, output, args[2], args[3]);
                pass(admin, topology(query, output).build(settings), settings, output);
            }
        }
    }

    static Properties settings(String broker, String id, String threads, String stateDir) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", broker);
        settings.put("application.id", id);
        settings.put("state.dir", stateDir);
        settings.put("num.stream.threads", threads);
        // The guarantee, the interval and the compression are those of millrace's run.
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", "1000");
        settings.put("producer.compression.type", "lz4");
        // The cache nets the updates of a key, and the table's own topic serves as its changelog.
        settings.put("statestore.cache.max.bytes", 128L << 20);
        settings.put("topology.optimization", "all");
        settings.put("producer.batch.size", 256 << 10);
        settings.put("producer.linger.ms", 100);
        settings.put("producer.transaction.timeout.ms", 120_000);
        settings.put("consumer.max.poll.records", 5000);
        settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("enable.metrics.push", "false");
        return settings;
    }

    /** The input is keyed as each query needs it, so nothing is repartitioned. */
    static StreamsBuilder topology(String query, String output) {
        StreamsBuilder builder = new StreamsBuilder();
        Serde<Long> keys = Serdes.Long();
        Serde<long[]> bid = numbers("bidder", "price"), lot = numbers("seller", "category");
        KStream<Long, long[]> bids = builder.stream("bid", Consumed.with(keys, bid));
        switch (query) {
            case "filter" -> bids.filter((auction, it) -> it[1] >= 1_000_000)
                .to(output, Produced.with(keys, bid));
            case "count" -> bids.groupByKey(Grouped.with(keys, bid))
                .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                .count(Materialized.as(
                    Stores.inMemoryWindowStore("counts", WINDOW.plus(GRACE), WINDOW, false)))
                .toStream()
                .mapValues(count -> new long[] {count})
                .to(output, Produced.with(
                    WindowedSerdes.timeWindowedSerdeFrom(Long.class, WINDOW.toMillis()),
                    numbers("bids")));
            case "join" -> {
                KTable<Long, long[]> lots = builder.table("lot", Consumed.with(keys, lot),
                    Materialized.as(Stores.inMemoryKeyValueStore("lots")));
                bids.join(lots, (a, b) -> new long[] {a[0], a[1], b[0], b[1]})
                    .to(output, Produced.with(keys, numbers("bidder", "price", "seller", "category")));
            }
            default -> throw new IllegalArgumentException(query);
        }
        return builder;
    }

    /** The named integers of a JSON object. No other field is ever built. */
    static Serde<long[]> numbers(String... names) {
        List<String> wanted = List.of(names);
        Serializer<long[]> serializer = (topic, values) -> {
            if (values == null) return null;
            StringBuilder text = new StringBuilder(96);
            for (int i = 0; i < names.length; i++) {
                text.append(i == 0 ? "{\"" : ",\"").append(names[i]).append("\":").append(values[i]);
            }
            return text.append('}').toString().getBytes(StandardCharsets.ISO_8859_1);
        };
        Deserializer<long[]> deserializer = (topic, bytes) -> {
            if (bytes == null) return null;
            long[] values = new long[names.length];
            try (JsonParser parser = JSON.createParser(bytes)) {
                parser.nextToken();
                for (String name; (name = parser.nextFieldName()) != null; ) {
                    int index = wanted.indexOf(name);
                    parser.nextToken();
                    if (index >= 0) values[index] = parser.getLongValue();
                    else parser.skipChildren();
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            return values;
        };
        return Serdes.serdeFrom(serializer, deserializer);
    }

    /** The clock runs from when the group has formed until the last bid's transaction commits. */
    static void pass(Admin admin, Topology topology, Properties settings, String group)
            throws Exception {
        Map<TopicPartition, OffsetSpec> partitions = new HashMap<>();
        for (var it : admin.describeTopics(List.of("bid")).allTopicNames().get().get("bid").partitions()) {
            partitions.put(new TopicPartition("bid", it.partition()), OffsetSpec.latest());
        }
        var ends = admin.listOffsets(partitions).all().get();
        try (KafkaStreams streams = new KafkaStreams(topology, settings)) {
            CompletableFuture<Moment> running = new CompletableFuture<>();
            streams.setStateListener((state, before) -> {
                if (state == KafkaStreams.State.RUNNING) running.complete(Moment.now());
                if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
            });
            streams.start();
            Moment start = running.get();
            for (boolean isDone = false; !isDone; ) {
                Thread.sleep(250);
                var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
                isDone = ends.entrySet().stream().allMatch(end -> {
                    var reached = committed.get(end.getKey());
                    return (reached == null ? 0 : reached.offset()) >= end.getValue().offset();
                });
            }
            Moment end = Moment.now();
            System.out.printf(Locale.ROOT, "{\"wall_seconds\": %.3f, \"cpu_seconds\": %.3f}%n",
                (end.wallNanos - start.wallNanos) / 1e9, (end.cpuNanos - start.cpuNanos) / 1e9);
        }
        System.gc();
    }
}
