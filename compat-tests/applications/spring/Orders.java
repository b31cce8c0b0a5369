import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.DltHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.handler.annotation.Header;

/**
 * Prints what becomes of each order. One that begins with "flaky" fails once, and one with "bad"
 * always. Spring creates the topics for retries and dead letters, and moves orders through them.
 */
@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class Orders {
  public static void main(String[] args) {
    SpringApplication.run(Orders.class, args);
  }

  @Bean
  Listener listener() {
    return new Listener();
  }

  static class Listener {
    @RetryableTopic(
        attempts = "3",
        backOff = @BackOff(delay = 200, multiplier = 2),
        numPartitions = "2")
    @KafkaListener(topics = "orders", groupId = "shop")
    void take(String order, @Header(KafkaHeaders.RECEIVED_TOPIC) String topic) {
      boolean fails = order.startsWith("bad") || (order.startsWith("flaky") && topic.equals("orders"));
      System.out.println("order " + order + (fails ? " failed in " : " done in ") + topic);
      if (fails) {
        throw new IllegalStateException("cannot take " + order);
      }
    }

    @DltHandler
    void bury(String order, @Header(KafkaHeaders.RECEIVED_TOPIC) String topic) {
      System.out.println("order " + order + " buried in " + topic);
    }
  }
}
