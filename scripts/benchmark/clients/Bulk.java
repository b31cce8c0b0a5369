import java.time.Duration;
import java.util.Map;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives Kafka's Java client on its default settings. loadgen/driver.go lists the commands. */
public final class Bulk {
    private final Map<String, Object> settings;
    private final String topic;
    private final int partitions;
    private final byte[] value;
    private final KafkaProducer<byte[], byte[]> producer;
    private KafkaConsumer<byte[], byte[]> consumer;

    private Bulk(String address, String topic, int partitions, int valueBytes) {
        this.topic = topic;
        this.partitions = partitions;
        settings = Map.of("bootstrap.servers", address);
        value = new byte[valueBytes];
        new Random().nextBytes(value);
        var serializer = new ByteArraySerializer();
        producer = new KafkaProducer<>(settings, serializer, serializer);
    }

    public static void main(String[] args) {
        var bulk = new Bulk(args[0], args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]));
        var input = new Scanner(System.in);
        while (input.hasNext()) {
            String command = input.next();
            long records = input.nextLong();
            long millis = input.nextLong();
            System.out.println(switch (command) {
                case "produce" -> bulk.produce(records, millis);
                case "consume" -> bulk.consume(records);
                case "disconnect" -> bulk.disconnect();
                default -> throw new IllegalArgumentException("unknown command: " + command);
            });
        }
    }

    private long produce(long records, long millis) {
        var acked = new AtomicLong();
        Callback count = (metadata, error) -> {
            if (error != null) {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
            acked.incrementAndGet();
        };
        long end = System.nanoTime() + millis * 1_000_000;
        for (long sent = 0; sent < records && System.nanoTime() - end < 0; sent++) {
            producer.send(new ProducerRecord<>(topic, value), count);
        }
        producer.flush();
        return acked.get();
    }

    private long consume(long records) {
        var deserializer = new ByteArrayDeserializer();
        consumer = new KafkaConsumer<>(settings, deserializer, deserializer);
        var all =
            IntStream.range(0, partitions).mapToObj(n -> new TopicPartition(topic, n)).toList();
        consumer.assign(all);
        all.forEach(partition -> consumer.seek(partition, 0));
        long bytes = 0;
        for (long read = 0; read < records; ) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                bytes += record.value().length;
                read++;
            }
        }
        return bytes;
    }

    private long disconnect() {
        consumer.close();
        return 0;
    }
}
