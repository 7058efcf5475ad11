import java.util.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Arguments: BROKER TOPIC COUNT CODEC... Writes COUNT numbered records with each codec. */
public class Compressed {
    public static void main(String[] args) {
        int number = 0;
        for (String codec : Arrays.asList(args).subList(3, args.length)) {
            Map<String, Object> settings = Map.of("bootstrap.servers", args[0],
                "compression.type", codec, "batch.size", 1 << 19, "linger.ms", 10_000);
            var text = new StringSerializer();
            try (var producer = new KafkaProducer<>(settings, text, text)) {
                for (int i = 0; i < Integer.parseInt(args[2]); i++) {
                    String value = "{\"n\": " + number++ + "}";
                    producer.send(new ProducerRecord<>(args[1], "k".repeat(100), value));
                }
            }
        }
    }
}
