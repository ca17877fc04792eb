// Runs Flink SQL on a local cluster. Each line of input is "MODE LIMIT STATEMENT", where MODE is
// batch, streaming or checkpointed. The answer is a line of JSON for each row, up to LIMIT, and then
// "end", or else "error" and the cause.

import static org.apache.flink.util.ExceptionUtils.stringifyException;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;

public class FlinkSql {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        var json = new ObjectMapper();
        var environments = Map.of(
                "batch", environment("batch", arguments[0]),
                "streaming", environment("streaming", arguments[0]),
                "checkpointed", environment("checkpointed", arguments[0]));
        for (String line; (line = input.readLine()) != null; ) {
            String[] request = line.split(" ", 3);
            try {
                var rows = environments.get(request[0]).executeSql(request[2]).collect();
                int left = Integer.parseInt(request[1]);
                for (; left > 0 && rows.hasNext(); left--) {
                    output.println(json.writeValueAsString(plain(rows.next())));
                }
                if (left == 0) {
                    rows.close(); // Cancels the job, and would fail on one that has ended.
                }
            } catch (Exception failure) {
                output.println("error " + json.writeValueAsString(stringifyException(failure)));
                continue;
            }
            output.println("end");
        }
        System.exit(0);
    }

    static TableEnvironment environment(String mode, String uri) {
        var settings = new Configuration();
        for (String key : new String[] {"rest.address", "rest.bind-address", "taskmanager.host",
                "taskmanager.bind-host", "jobmanager.rpc.address", "jobmanager.bind-host"}) {
            settings.setString(key, "127.0.0.1");
        }
        settings.setString("execution.runtime-mode", mode.equals("batch") ? mode : "streaming");
        if (mode.equals("checkpointed")) {
            settings.setString("execution.checkpointing.interval", "500 ms");
            settings.setString("restart-strategy.type", "none");
        }
        settings.setString("parallelism.default", "1");
        settings.setString("table.exec.iceberg.infer-source-parallelism", "false");
        settings.setString("table.local-time-zone", "UTC");
        var environment = TableEnvironment.create(settings);
        environment.executeSql("create catalog frazil with ('type' = 'iceberg',"
                + " 'catalog-type' = 'rest', 'uri' = '" + uri + "', 'cache-enabled' = 'false')");
        return environment;
    }

    // The JSON forms that frazil gives values.
    static Object plain(Object value) {
        if (value instanceof Row row) {
            if (row.getFieldNames(true) == null) { // The answer to a statement that is no query.
                return row.toString();
            }
            var fields = new LinkedHashMap<String, Object>();
            row.getFieldNames(true).forEach(name -> fields.put(name, plain(row.getField(name))));
            return fields;
        } else if (value instanceof Map<?, ?> map) {
            var sorted = new TreeMap<Object, Object>(map);
            return new TreeMap<>(Map.of("keys", plain(sorted.keySet().toArray()),
                    "values", plain(sorted.values().toArray())));
        } else if (value instanceof Object[] elements) {
            return Arrays.stream(elements).map(FlinkSql::plain).toArray();
        } else if (value instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        } else if (value instanceof BigDecimal decimal) {
            return decimal.toPlainString();
        } else if (value instanceof Instant instant) {
            return plain(LocalDateTime.ofInstant(instant, ZoneOffset.UTC)) + "+00:00";
        } else if (value instanceof LocalDateTime moment) {
            return moment.toLocalDate() + "T" + plain(moment.toLocalTime());
        } else if (value instanceof LocalTime time) {
            return time.toString().length() > "00:00".length() ? time.toString() : time + ":00";
        }
        return value instanceof LocalDate ? value.toString() : value;
    }
}
