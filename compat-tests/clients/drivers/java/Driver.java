import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The driver of Apache Kafka's Java client. */
final class Driver {
  static final Duration POLL = Duration.ofMillis(100);

  private Driver() {}

  public static void main(String[] args) throws Exception {
    if (args[0].equals("visit")) {
      Visit.run();
      return;
    }
    var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", args[1]));
    String topic = args[2];
    switch (args[0]) {
      case "produce" -> {
        settings.put("compression.type", args[3]);
        settings.put("acks", args[4]);
        settings.values().removeIf("default"::equals);
        produce(settings, topic);
      }
      case "stream" -> {
        addSettings(settings, args, 3);
        stream(settings, topic);
      }
      case "consume" -> consume(consumer(settings, args[3]), topic, Integer.parseInt(args[4]));
      case "member" -> {
        settings.put("client.id", args[4]);
        addSettings(settings, args, 5);
        new Member(args[4]).run(consumer(settings, args[3]), topic);
      }
      default -> throw new IllegalArgumentException("unknown command: " + args[0]);
    }
  }

  static void addSettings(Map<String, Object> settings, String[] args, int from) {
    for (int i = from; i < args.length; i++) {
      String[] setting = args[i].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
  }

  private static void produce(Map<String, Object> settings, String topic) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
      var sent = input.lines().map(line -> producer.send(Lines.parse(topic, line))).toList();
      for (var future : sent) {
        future.get();
      }
    }
  }

  private static void stream(Map<String, Object> settings, String topic) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
      int count = 0;
      for (String line; (line = input.readLine()) != null; ) {
        int number = count++;
        producer.send(
            Lines.parse(topic, line),
            (stored, error) -> {
              Object outcome = error == null ? stored.offset() : "failed " + error;
              System.out.println(number + " " + outcome);
            });
      }
    }
  }

  private static void consume(KafkaConsumer<byte[], byte[]> consumer, String topic, int count) {
    try (consumer) {
      consumer.subscribe(List.of(topic));
      int left = count;
      while (left > 0) {
        var polled = consumer.poll(POLL);
        for (var partition : polled.partitions()) {
          for (var record : polled.records(partition)) {
            if (left == 0) {
              // Hands the surplus back, so that it is not committed.
              consumer.seek(partition, record.offset());
              break;
            }
            System.out.println(Lines.format(record));
            left--;
          }
        }
      }
      consumer.commitSync();
    }
  }

  static KafkaConsumer<byte[], byte[]> consumer(Map<String, Object> settings, String group) {
    settings.put("group.id", group);
    settings.put("auto.offset.reset", "earliest");
    var bytes = new ByteArrayDeserializer();
    return new KafkaConsumer<>(settings, bytes, bytes);
  }
}
