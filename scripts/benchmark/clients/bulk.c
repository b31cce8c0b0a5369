// Drives librdkafka on its default settings. loadgen/driver.go lists the commands.

#include <err.h>
#include <librdkafka/rdkafka.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// The producer serves its delivery reports after this many records.
#define POLL_INTERVAL 256

struct client {
    rd_kafka_t *handle;
    rd_kafka_topic_t *topic;
};

static const char *address, *topic_name;
static int partitions;
static char *value;
static size_t value_bytes;
static struct client producer, consumer;
static rd_kafka_queue_t *fetched;
static long acked;

static void require_success(const char *what, rd_kafka_resp_err_t error) {
    if (error) errx(1, "%s failed: %s", what, rd_kafka_err2str(error));
}

static long now_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void count_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque) {
    (void)handle, (void)opaque;
    require_success("Produce", message->err);
    acked++;
}

static struct client new_client(rd_kafka_type_t type) {
    char problem[512];
    rd_kafka_conf_t *settings = rd_kafka_conf_new();
    if (rd_kafka_conf_set(settings, "bootstrap.servers", address, problem, sizeof problem))
        errx(1, "%s", problem);
    if (type == RD_KAFKA_PRODUCER) rd_kafka_conf_set_dr_msg_cb(settings, count_delivery);
    struct client client = {rd_kafka_new(type, settings, problem, sizeof problem), NULL};
    if (!client.handle) errx(1, "%s", problem);
    client.topic = rd_kafka_topic_new(client.handle, topic_name, NULL);
    if (!client.topic) require_success("Opening the topic", rd_kafka_last_error());

    // Left to itself, the client may not look for the leaders until its next one-second timer.
    const struct rd_kafka_metadata *metadata;
    require_success("Metadata",
                    rd_kafka_metadata(client.handle, 0, client.topic, &metadata, 30000));
    rd_kafka_metadata_destroy(metadata);
    return client;
}

static long produce(long records, long millis) {
    long end = now_millis() + millis;
    acked = 0;
    for (long sent = 0; sent < records && now_millis() < end; sent++) {
        while (rd_kafka_produce(producer.topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, value,
                                value_bytes, NULL, 0, NULL)) {
            if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
                require_success("Produce", rd_kafka_last_error());
            rd_kafka_poll(producer.handle, 1);
        }
        if (sent % POLL_INTERVAL == 0) rd_kafka_poll(producer.handle, 0);
    }
    // rd_kafka_flush would notice the last report up to 10 ms late.
    while (rd_kafka_outq_len(producer.handle) > 0) rd_kafka_poll(producer.handle, 1);
    return acked;
}

static long consume(long records) {
    consumer = new_client(RD_KAFKA_CONSUMER);
    fetched = rd_kafka_queue_new(consumer.handle);
    for (int partition = 0; partition < partitions; partition++)
        if (rd_kafka_consume_start_queue(consumer.topic, partition, 0, fetched))
            require_success("Starting to consume", rd_kafka_last_error());
    long bytes = 0;
    for (long read = 0; read < records;) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(fetched, 1000);
        if (!message) continue;
        require_success("Fetch", message->err);
        bytes += message->len;
        read++;
        rd_kafka_message_destroy(message);
    }
    return bytes;
}

static long disconnect(void) {
    for (int partition = 0; partition < partitions; partition++)
        rd_kafka_consume_stop(consumer.topic, partition);
    rd_kafka_queue_destroy(fetched);
    rd_kafka_topic_destroy(consumer.topic);
    rd_kafka_destroy(consumer.handle);
    return 0;
}

static long obey(const char *command, long records, long millis) {
    if (!strcmp(command, "produce")) return produce(records, millis);
    if (!strcmp(command, "consume")) return consume(records);
    if (!strcmp(command, "disconnect")) return disconnect();
    errx(2, "unknown command: %s", command);
}

int main(int count, char **arguments) {
    if (count != 5) errx(2, "usage: bulk ADDRESS TOPIC PARTITIONS VALUE_BYTES");
    address = arguments[1];
    topic_name = arguments[2];
    partitions = atoi(arguments[3]);
    value_bytes = atol(arguments[4]);
    value = malloc(value_bytes);
    if (!value) err(1, "malloc");
    for (size_t i = 0; i < value_bytes; i++) value[i] = rand();
    producer = new_client(RD_KAFKA_PRODUCER);

    char command[16];
    long records, millis;
    while (scanf("%15s %ld %ld", command, &records, &millis) == 3) {
        printf("%ld\n", obey(command, records, millis));
        fflush(stdout);
    }
}
