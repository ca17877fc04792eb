// Writes a Paimon table of TPC-H's orders as Flink's sink does: through a long-lived writer for each
// bucket, which keeps its caches. Each line of input is "create URL", "write FILE..." or
// "export FILE", with tabs between the words. Files are Parquet. The answer is "ok" or the cause of a
// failure. The arguments are the options of the table and of Hadoop, as KEY=VALUE.

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.types.DataTypes;

public class PaimonTable {
    static final LocalFileIO DISK = LocalFileIO.create();
    static final FileFormat PARQUET = FileFormat.fromIdentifier("parquet", new Options());

    final ExecutorService threads = Executors.newCachedThreadPool();
    final List<StreamTableWrite> writers = new ArrayList<>();
    final Table table;
    final StreamTableCommit committer;
    long commits;

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var output = System.out;
        System.setOut(System.err);
        var options = new HashMap<String, String>();
        for (String argument : arguments) {
            String[] option = argument.split("=", 2);
            options.put(option[0], option[1]);
        }
        PaimonTable orders = null;
        for (String line; (line = input.readLine()) != null; ) {
            var words = List.of(line.split("\t"));
            try {
                switch (words.get(0)) {
                    case "create" -> orders = new PaimonTable(words.get(1), options);
                    case "write" -> orders.write(words.subList(1, words.size()));
                    case "export" -> orders.export(words.get(1));
                    default -> throw new IllegalArgumentException(line);
                }
                output.println("ok");
            } catch (Throwable failure) {
                failure.printStackTrace();
                output.println(ExceptionUtils.getRootCauseMessage(failure).replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    PaimonTable(String warehouse, Map<String, String> options) throws Exception {
        var schema = Schema.newBuilder()
                .column("o_orderkey", DataTypes.BIGINT())
                .column("o_custkey", DataTypes.BIGINT())
                .column("o_orderstatus", DataTypes.STRING())
                .column("o_totalprice", DataTypes.DECIMAL(15, 2))
                .column("o_orderdate", DataTypes.DATE())
                .column("o_orderpriority", DataTypes.STRING())
                .column("o_clerk", DataTypes.STRING())
                .column("o_shippriority", DataTypes.INT())
                .column("o_comment", DataTypes.STRING())
                .primaryKey("o_orderkey")
                .options(options)
                .build();
        var settings = Options.fromMap(options);
        settings.set("warehouse", warehouse);
        var catalog = CatalogFactory.createCatalog(CatalogContext.create(settings));
        var name = Identifier.create("tpch", "orders");
        catalog.createDatabase("tpch", false);
        catalog.createTable(name, schema, false);
        table = catalog.getTable(name);
        var builder = table.newStreamWriteBuilder();
        committer = builder.newCommit();
        for (int bucket = 0; bucket < Integer.parseInt(options.get("bucket")); bucket++) {
            var writer = builder.newWrite();
            writer.withIOManager(IOManager.create(System.getProperty("java.io.tmpdir")));
            writers.add(writer);
        }
    }

    void write(List<String> files) throws Exception {
        var tasks = new ArrayList<Callable<List<CommitMessage>>>();
        for (var writer : writers) {
            tasks.add(() -> writeBucket(writers.indexOf(writer), files));
        }
        var messages = new ArrayList<CommitMessage>();
        for (var result : threads.invokeAll(tasks)) {
            messages.addAll(result.get());
        }
        committer.commit(commits++, messages);
    }

    List<CommitMessage> writeBucket(int bucket, List<String> files) throws Exception {
        var writer = writers.get(bucket);
        for (String name : files) {
            var file = new Path(name);
            var context = new FormatReaderContext(DISK, file, DISK.getFileSize(file));
            var reader = PARQUET.createReaderFactory(table.rowType()).createReader(context);
            try (var rows = reader.toCloseableIterator()) {
                while (rows.hasNext()) {
                    var row = rows.next();
                    if (writer.getBucket(row) == bucket) {
                        writer.write(row, bucket);
                    }
                }
            }
        }
        // With deletion vectors, rows are visible only once they are compacted out of level 0.
        return writer.prepareCommit(true, commits);
    }

    void export(String file) throws Exception {
        var scan = table.newReadBuilder();
        try (var rows = scan.newRead().createReader(scan.newScan().plan()).toCloseableIterator();
                var stream = DISK.newOutputStream(new Path(file), false);
                var writer = PARQUET.createWriterFactory(table.rowType()).create(stream, "snappy")) {
            while (rows.hasNext()) {
                writer.addElement(rows.next());
            }
        }
    }
}
