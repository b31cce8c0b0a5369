import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringSerializer;

/** Connects in one way after another, all in one JVM. */
final class Visit {
  private Visit() {}

  static void run() throws IOException, InterruptedException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      String[] fields = line.split("\t");
      var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", fields[0]));
      Driver.addSettings(settings, fields, 3);
      try {
        System.out.println("read " + visit(settings, fields[1], fields[2]));
      } catch (ExecutionException | KafkaException error) {
        var causes = new StringBuilder("refused");
        for (Throwable each = error; each != null; each = each.getCause()) {
          causes.append(' ').append(each.toString().replace('\n', ' '));
        }
        System.out.println(causes);
      }
    }
  }

  private static String visit(Map<String, Object> settings, String topic, String value)
      throws ExecutionException, InterruptedException {
    var text = new StringSerializer();
    var producer = new KafkaProducer<>(settings, text, text);
    try {
      producer.send(new ProducerRecord<>(topic, value)).get();
    } finally {
      producer.close(Duration.ZERO);
    }
    settings.put("fetch.max.wait.ms", 20);
    try (var consumer = Driver.consumer(settings, topic)) {
      consumer.subscribe(List.of(topic));
      for (var record : consumer.poll(Duration.ofSeconds(60))) {
        return new String(record.value(), StandardCharsets.UTF_8);
      }
      throw new KafkaException("no record arrived");
    }
  }
}
