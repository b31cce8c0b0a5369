import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Adds up what each customer has paid in each minute.
 *
 * <p>"orders" gives the customer of each order id, and "payments" its cents. "totals" gets "COUNT
 * CENTS" under the key "CUSTOMER MINUTE". Prints "restored STORE RECORDS" for each partition of a
 * store that it has read from the changelog.
 */
public final class Sales {
  private static final Duration MINUTE = Duration.ofMinutes(1);
  private static final Duration GRACE = Duration.ofHours(1);

  public static void main(String[] arguments) throws IOException {
    Properties settings = new Properties();
    try (Reader file = Files.newBufferedReader(Path.of(arguments[0]))) {
      settings.load(file);
    }
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);

    KafkaStreams streams = new KafkaStreams(topology(), settings);
    streams.setGlobalStateRestoreListener(new RestoreReport());
    streams.setUncaughtExceptionHandler(
        error -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
          return StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static Topology topology() {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, String> orders = builder.stream("orders");
    KStream<String, String> payments = builder.stream("payments");
    orders
        .join(
            payments,
            (customer, cents) -> KeyValue.pair(customer, "1 " + cents),
            JoinWindows.ofTimeDifferenceAndGrace(MINUTE, GRACE),
            StreamJoined.<String, String, String>as("paid"))
        .map((order, sale) -> sale)
        .groupByKey(Grouped.as("by-customer"))
        .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, GRACE))
        .reduce(Sales::add, Materialized.as("sums"))
        .toStream((key, total) -> key.key() + " " + key.window().start() / MINUTE.toMillis())
        .to("totals");
    return builder.build();
  }

  private static String add(String total, String sale) {
    String[] left = total.split(" ");
    String[] right = sale.split(" ");
    long count = Long.parseLong(left[0]) + Long.parseLong(right[0]);
    long cents = Long.parseLong(left[1]) + Long.parseLong(right[1]);
    return count + " " + cents;
  }

  private static final class RestoreReport implements StateRestoreListener {
    @Override
    public void onRestoreStart(TopicPartition partition, String store, long from, long to) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long to, long records) {}

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long records) {
      System.out.println("restored " + store + " " + records);
    }
  }
}
