import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.time.*;
import java.util.*;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.*;
import org.apache.flink.table.api.*;
import org.apache.flink.table.functions.*;
import org.apache.flink.types.*;

/** Runs one query on a local Flink cluster. Its argument is JSON from flink_peer.py. */
public class Job {
    static final ObjectMapper JSON = new ObjectMapper();

    public static class Millis extends ScalarFunction {
        public Long eval(LocalDateTime time) {
            return time.toInstant(ZoneOffset.UTC).toEpochMilli();
        }
    }

    public static class CountC extends ScalarFunction {
        public long eval(String text) {
            long count = 0;
            for (int i = 0; i < text.length(); i++) if (text.charAt(i) == 'c') count++;
            return count;
        }
    }

    public static class SideInput extends TableFunction<String> {
        final HashMap<Long, String> values = new HashMap<>();

        public void eval(Long key) {
            String value = values.get(key);
            if (value != null) collect(value);
        }
    }

    public static void main(String[] args) throws Exception {
        JsonNode spec = JSON.readTree(args[0]);
        if (spec.hasNonNull("out")) save(spec); else measure(spec);
    }

    static TableEnvironment environment(JsonNode spec) throws Exception {
        Configuration settings = new Configuration();
        spec.get("settings").fields().forEachRemaining(
            entry -> settings.setString(entry.getKey(), entry.getValue().asText()));
        TableEnvironment env = TableEnvironment.create(settings);
        for (JsonNode table : spec.get("tables")) env.executeSql(table.asText());
        SideInput side = new SideInput();
        if (spec.get("query").asText().contains("side_input")) {
            for (String line : Files.readAllLines(Path.of(spec.get("side_input").asText()))) {
                JsonNode row = JSON.readTree(line);
                side.values.put(row.get("key").asLong(), row.get("value").asText());
            }
        }
        env.createTemporarySystemFunction("side_input", side);
        env.createTemporarySystemFunction("millis", Millis.class);
        env.createTemporarySystemFunction("count_c", CountC.class);
        return env;
    }

    static void measure(JsonNode spec) throws Exception {
        Map<String, Object> report = new LinkedHashMap<>();
        for (String run : List.of("cold_", "")) {
            TableResult job = environment(spec).sqlQuery(spec.get("query").asText())
                .executeInsert(TableDescriptor.forConnector("blackhole").build());
            long wall = wallMs(), cpu = cpuMs();
            if (spec.has("only_start")) {
                System.out.println(JSON.writeValueAsString(Map.of("wall_seconds", wall / 1e3)));
                Runtime.getRuntime().halt(0);
            }
            job.getJobClient().get().getJobExecutionResult().get();
            report.put(run + "wall_seconds", (wallMs() - wall) / 1e3);
            report.put(run + "cpu_seconds", (cpuMs() - cpu) / 1e3);
            if (run.isEmpty()) break;
            report.put("peak_bytes", peakBytes());
            Thread.sleep(500); // Lets the first cluster shut down, so its state is garbage.
            System.gc();
        }
        System.out.println(JSON.writeValueAsString(report));
    }

    /** Folds the changelog into the final rows. */
    static void save(JsonNode spec) throws Exception {
        TableResult job = environment(spec).executeSql(spec.get("query").asText());
        Map<Row, Integer> rows = new HashMap<>();
        job.collect().forEachRemaining(row -> {
            boolean added = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
            row.setKind(RowKind.INSERT);
            rows.merge(row, added ? 1 : -1, (a, b) -> a + b == 0 ? null : a + b);
        });
        try (var out = Files.newBufferedWriter(Path.of(spec.get("out").asText()))) {
            for (var entry : rows.entrySet()) {
                if (entry.getValue() < 0) throw new IllegalStateException("retracted " + entry);
                Map<String, Object> fields = new LinkedHashMap<>();
                for (String name : job.getResolvedSchema().getColumnNames()) {
                    fields.put(name, entry.getKey().getField(name));
                }
                out.write((JSON.writeValueAsString(fields) + "\n").repeat(entry.getValue()));
            }
        }
    }

    static long wallMs() {
        return ManagementFactory.getRuntimeMXBean().getUptime();
    }

    static long cpuMs() {
        return ProcessHandle.current().info().totalCpuDuration().get().toMillis();
    }

    static long peakBytes() throws Exception {
        String status = Files.readString(Path.of("/proc/self/status"));
        return Long.parseLong(status.split("VmHWM:")[1].trim().split(" ")[0]) * 1024;
    }
}
