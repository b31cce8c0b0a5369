import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Writes "WORD N" for the Nth time that it reads a word, exactly once. The word "crash" fails the
 * job the first time, so that Flink goes back to its last checkpoint.
 */
public final class Count {
  private static final AtomicBoolean HAS_CRASHED = new AtomicBoolean();

  private Count() {}

  public static void main(String[] args) throws Exception {
    var source =
        KafkaSource.<String>builder()
            .setBootstrapServers(args[0])
            .setTopics(args[1])
            .setGroupId("count")
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setValueOnlyDeserializer(new SimpleStringSchema())
            .build();
    var sink =
        KafkaSink.<String>builder()
            .setBootstrapServers(args[0])
            .setRecordSerializer(
                KafkaRecordSerializationSchema.<String>builder()
                    .setTopic(args[2])
                    .setValueSerializationSchema(new SimpleStringSchema())
                    .build())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix("count")
            // Flink's default of an hour is more than a broker allows.
            .setProperty("transaction.timeout.ms", "600000")
            .build();

    var flink = StreamExecutionEnvironment.createLocalEnvironment(2).enableCheckpointing(500);
    flink
        .fromSource(source, WatermarkStrategy.noWatermarks(), "words")
        .map(Count::once, Types.<Tuple2<String, Integer>>TUPLE(Types.STRING, Types.INT))
        .keyBy(pair -> pair.f0, Types.STRING)
        .sum(1)
        .map(pair -> pair.f0 + " " + pair.f1, Types.STRING)
        .sinkTo(sink);
    flink.execute("count");
  }

  private static Tuple2<String, Integer> once(String word) {
    if (word.equals("crash") && !HAS_CRASHED.getAndSet(true)) {
      System.out.println("crashing");
      throw new IllegalStateException("on purpose");
    }
    return Tuple2.of(word, 1);
  }
}
