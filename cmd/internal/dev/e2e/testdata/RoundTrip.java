import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** Creates a topic, writes it with every codec and prints what it reads back. Arguments: bootstrap servers, topic. */
public class RoundTrip {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        TopicPartition partition = new TopicPartition(args[1], 0);
        try (Admin admin = Admin.create(settings)) {
            System.out.println("brokers " + admin.describeCluster().nodes().get().size());
            admin.createTopics(List.of(new NewTopic(partition.topic(), 1, (short) 3))).all().get();
        }

        long firstTimestamp = System.currentTimeMillis() - 60_000;
        int count = 0;
        for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            Map<String, Object> compressing = new HashMap<>(settings);
            compressing.put("compression.type", codec);
            try (var producer = new KafkaProducer<>(compressing, new StringSerializer(), new StringSerializer())) {
                List<Future<RecordMetadata>> acknowledgements = new ArrayList<>();
                for (int i = 0; i < 100; i++) {
                    acknowledgements.add(producer.send(
                        new ProducerRecord<>(partition.topic(), 0, firstTimestamp + count++, "key", codec + i)));
                }
                for (Future<RecordMetadata> acknowledgement : acknowledgements) {
                    acknowledgement.get();
                }
            }
        }

        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            while (consumer.position(partition) < count) {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> System.out.println(record.value()));
            }
            System.out.println("end " + consumer.endOffsets(List.of(partition)).get(partition));
            System.out.println("at the 250th timestamp "
                + consumer.offsetsForTimes(Map.of(partition, firstTimestamp + 250)).get(partition).offset());
        }
    }
}
