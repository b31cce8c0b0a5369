import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Properties;
import kafka.server.KafkaConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigException;

/** Asks Kafka for its broker settings, and Java for what a properties file means. */
public class Oracle {
  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("defaults")) {
      KafkaConfig.configDef().configKeys().values().forEach(Oracle::printDefault);
      return;
    }
    for (int index = 2; index < arguments.length; index++) {
      System.out.println(property(Path.of(arguments[index]), arguments[1]));
    }
  }

  /** Prints NAME=VALUE. A default of null is spelled as an empty value, if Kafka takes that. */
  static void printDefault(ConfigDef.ConfigKey key) {
    if (!key.hasDefault()) {
      return;
    }
    if (key.defaultValue != null) {
      System.out.println(key.name + "=" + ConfigDef.convertToString(key.defaultValue, key.type));
      return;
    }
    try {
      Object empty = ConfigDef.parseType(key.name, "", key.type);
      if (key.validator != null) {
        key.validator.ensureValid(key.name, empty);
      }
      System.out.println(key.name + "=");
    } catch (ConfigException refused) {
      System.out.println(key.name);
    }
  }

  /** The value in hex, trimmed as Kafka trims it, or a word for why there is none. */
  static String property(Path file, String name) throws Exception {
    Properties properties = new Properties();
    try (Reader reader = Files.newBufferedReader(file)) {
      properties.load(reader);
    } catch (IllegalArgumentException malformed) {
      return "malformed";
    }
    String value = properties.getProperty(name);
    if (value == null) {
      return "unset";
    }
    return "=" + HexFormat.of().formatHex(value.trim().getBytes(StandardCharsets.UTF_8));
  }
}
