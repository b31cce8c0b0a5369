import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/**
 * Reads lines of a reader's schema, a tab and a writer's schema. For each it prints whether they are
 * compatible, a tab, and the writer's schema in Java's layout.
 */
public final class Judge {
  private Judge() {}

  public static void main(String[] arguments) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] texts = line.split("\t");
      Schema reader = new Schema.Parser().parse(texts[0]);
      Schema writer = new Schema.Parser().parse(texts[1]);
      var verdict = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer);
      System.out.println(verdict.getType() + "\t" + writer);
    }
  }
}
