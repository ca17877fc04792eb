import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs Debezium's embedded engine with a file of settings, and sends its records to a broker. */
public class DebeziumRelay {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.load(new FileReader(arguments[0]));
        var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", arguments[1]),
                new StringSerializer(), new StringSerializer());
        DebeziumEngine.ChangeConsumer<ChangeEvent<String, String>> relay = (events, committer) -> {
            for (var event : events) {
                producer.send(new ProducerRecord<>(event.destination(), event.key(), event.value()));
            }
            producer.flush();
            for (var event : events) {
                committer.markProcessed(event);
            }
            committer.markBatchFinished();
        };
        DebeziumEngine.create(Json.class).using(settings).notifying(relay).build().run();
    }
}
