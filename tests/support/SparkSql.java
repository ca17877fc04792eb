// Runs each line of input as Spark SQL, and answers "ok" or the cause of its failure. The arguments
// are Spark's settings, as KEY=VALUE.

import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.SparkSession;

public class SparkSql {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var output = System.out;
        System.setOut(System.err);
        var builder = SparkSession.builder();
        for (String argument : arguments) {
            String[] setting = argument.split("=", 2);
            builder.config(setting[0], setting[1]);
        }
        var spark = builder.getOrCreate();
        spark.sparkContext().setLogLevel("ERROR");
        for (String line; (line = input.readLine()) != null; ) {
            try {
                spark.sql(line).collectAsList();
                output.println("ok");
            } catch (Throwable failure) {
                failure.printStackTrace();
                output.println(ExceptionUtils.getRootCauseMessage(failure).replace('\n', ' '));
            }
        }
        System.exit(0);
    }
}
