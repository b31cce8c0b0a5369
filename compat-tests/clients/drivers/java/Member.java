import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;

/** Stays in a group until SIGTERM, and prints what it is assigned and what it reads. */
final class Member implements ConsumerRebalanceListener {
  private final String name;
  private volatile boolean stopping;

  Member(String name) {
    this.name = name;
  }

  void run(KafkaConsumer<byte[], byte[]> consumer, String topic) {
    var closed = new CompletableFuture<Void>();
    Runnable stop =
        () -> {
          stopping = true;
          closed.join();
        };
    Runtime.getRuntime().addShutdownHook(new Thread(stop));
    try (consumer) {
      consumer.subscribe(List.of(topic), this);
      while (!stopping) {
        consumer.poll(Driver.POLL).forEach(record -> report("record " + Lines.format(record)));
      }
    } finally {
      closed.complete(null);
    }
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    report("assigned" + numbers(partitions));
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    report("revoked" + numbers(partitions));
  }

  private static String numbers(Collection<TopicPartition> partitions) {
    return partitions.stream().map(each -> " " + each.partition()).collect(Collectors.joining());
  }

  /** One write per line, because the members of a group append to one file. */
  private void report(String event) {
    System.out.print(name + " " + event + "\n");
  }
}
