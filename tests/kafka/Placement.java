import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

/** Prints the partition that Java's producer picks for each key, given as a line of hex. */
public class Placement {
    public static void main(String[] arguments) {
        int partitions = Integer.parseInt(arguments[0]);
        new BufferedReader(new InputStreamReader(System.in))
            .lines()
            .map(key -> BuiltInPartitioner.partitionForKey(HexFormat.of().parseHex(key), partitions))
            .forEach(System.out::println);
    }
}
