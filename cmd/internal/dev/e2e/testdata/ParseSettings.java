import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import kafka.server.KafkaConfig;
import kafka.server.TopicConfigHandler;

/**
 * Puts settings through Kafka's own parsers, and prints those that they refuse. A line of input is "topics" or "brokers",
 * a name and a URL-encoded value. With the argument "names" it lists the settings of topics instead.
 * It goes by reflection where 2.8 and 3.9 differ.
 */
public class ParseSettings {
    static final boolean OLD = org.apache.kafka.common.utils.AppInfoParser.getVersion().startsWith("2.");
    static Class<?> logConfig;

    public static void main(String[] args) throws Exception {
        logConfig = Class.forName(OLD ? "kafka.log.LogConfig" : "org.apache.kafka.storage.internals.log.LogConfig");
        if (args.length > 0) {
            System.out.println(logConfig.getMethod("configNames").invoke(null).toString().replaceAll("^\\w*[\\[(]|[\\]),]", ""));
            return;
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split(" ", 3);
            Properties settings = new Properties();
            settings.put(fields[1], URLDecoder.decode(fields[2], StandardCharsets.UTF_8));
            try {
                if (fields[0].equals("topics")) {
                    parseForTopic(settings, fields[1]);
                } else {
                    parseForBroker(settings);
                }
            } catch (InvocationTargetException | RuntimeException refusal) {
                System.out.println(line + ": " + (refusal.getCause() == null ? refusal : refusal.getCause()));
            }
        }
    }

    static void parseForTopic(Properties settings, String name) throws Exception {
        if (OLD) {
            logConfig.getMethod("validate", Properties.class).invoke(null, settings);
        } else {
            logConfig.getMethod("validate", Map.class, Properties.class, Map.class, boolean.class, boolean.class)
                .invoke(null, Map.of(), settings, Map.of(), false, true);
        }
        if (name.endsWith(".throttled.replicas")) { // These are parsed again, more strictly, when they are applied.
            Constructor<?> handler = TopicConfigHandler.class.getConstructors()[0];
            ((TopicConfigHandler) handler.newInstance(new Object[handler.getParameterCount()])).parseThrottledPartitions(settings, 1, name);
        }
    }

    static void parseForBroker(Properties settings) throws Exception {
        Properties file = new Properties();
        file.putAll(settings);
        file.put("zookeeper.connect", "127.0.0.1:2181"); // Parsing connects to nothing.
        KafkaConfig.fromProps(file, false);
        Class<?> dynamic = Class.forName("kafka.server.DynamicConfig$Broker$");
        dynamic.getMethod("validate", Properties.class).invoke(dynamic.getField("MODULE$").get(null), settings);
    }
}
