import java.io.FileInputStream;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** For each file of client properties: writes a record to the topic named by client.id, and reads it back in a group. */
public class Secured {
    public static void main(String[] paths) throws Exception {
        for (String path : paths) {
            Properties properties = new Properties();
            try (FileInputStream file = new FileInputStream(path)) {
                properties.load(file);
            }
            try {
                System.out.println(roundTrip(properties, properties.getProperty("client.id")));
            } catch (ExecutionException failure) {
                System.out.println(failure.getCause().getClass().getSimpleName());
            }
        }
    }

    static String roundTrip(Properties properties, String name) throws Exception {
        try (var producer = new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(name, name + " was here")).get();
        }
        properties.put("group.id", name);
        properties.put("auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(name));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    consumer.commitSync();
                    return record.value();
                }
            }
        }
    }
}
