import java.util.HexFormat;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The one-line form of a record that every driver reads and prints. */
final class Lines {
  private Lines() {}

  static ProducerRecord<byte[], byte[]> parse(String topic, String line) {
    String[] fields = line.split(" ");
    int partition = Integer.parseInt(fields[0]);
    long timestamp = Long.parseLong(fields[2]);
    var record =
        new ProducerRecord<>(topic, partition, timestamp, read(fields[3]), read(fields[4]));
    for (int i = 5; i < fields.length; i++) {
      String[] header = fields[i].split("=");
      record.headers().add(header[0], read(header[1]));
    }
    return record;
  }

  static String format(ConsumerRecord<byte[], byte[]> record) {
    var line = new StringBuilder();
    line.append(record.partition() + " " + record.offset() + " " + record.timestamp());
    line.append(" " + show(record.key()) + " " + show(record.value()));
    for (var header : record.headers()) {
      line.append(" " + header.key() + "=" + show(header.value()));
    }
    return line.toString();
  }

  private static byte[] read(String field) {
    return field.equals("-") ? null : HexFormat.of().parseHex(field.substring(1));
  }

  private static String show(byte[] data) {
    return data == null ? "-" : "x" + HexFormat.of().formatHex(data);
  }
}
