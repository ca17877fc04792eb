// Acts on Paimon tables in the warehouse that its argument names. Each line of input is a command,
// a table and further words, with tabs between them, and is answered with "ok".

import static org.apache.paimon.types.DataTypes.*;

import java.io.*;
import java.math.BigDecimal;
import java.util.*;
import org.apache.paimon.catalog.*;
import org.apache.paimon.data.*;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.fs.Path;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.RowKind;

public class PaimonTables {
    static Catalog catalog;
    static IOManager spills = IOManager.create(".");

    public static void main(String[] arguments) throws Exception {
        var options = new Options(Map.of("warehouse", arguments[0], "cache-enabled", "false"));
        catalog = CatalogFactory.createCatalog(CatalogContext.create(options));
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("ok")) {
            var words = List.of(line.split("\t"));
            act(words.get(0), Identifier.fromString(words.get(1)), words.subList(2, words.size()));
        }
        System.exit(0);
    }

    static void act(String command, Identifier name, List<String> words) throws Exception {
        switch (command) {
            case "create" -> create(name, words);
            case "write" -> write(table(name), words);
            case "compact" -> compact(table(name));
            case "export" -> export(table(name), words.get(0));
            case "rename" -> catalog.alterTable(
                    name, SchemaChange.renameColumn(words.get(0), words.get(1)), false);
            case "set" -> catalog.alterTable(
                    name, SchemaChange.setOption(words.get(0), words.get(1)), false);
            default -> throw new IllegalArgumentException(command);
        }
    }

    static FileStoreTable table(Identifier name) throws Exception {
        return (FileStoreTable) catalog.getTable(name);
    }

    // The words are options, as KEY=VALUE.
    static void create(Identifier name, List<String> words) throws Exception {
        var schema = Schema.newBuilder().column("id", BIGINT().notNull())
                .column("p", STRING().notNull()).column("v", STRING()).column("price", DECIMAL(9, 2))
                .column("at", TIMESTAMP(6)).column("tags", ARRAY(INT()));
        words.forEach(word -> schema.option(word.split("=")[0], word.split("=")[1]));
        catalog.createDatabase(name.getDatabaseName(), true);
        catalog.createTable(name, schema.build(), false);
    }

    // A word is ID=VALUE for an upsert, or ID for a delete.
    static void write(FileStoreTable table, List<String> words) throws Exception {
        var builder = table.newBatchWriteBuilder();
        try (var writer = builder.newWrite(); var commit = builder.newCommit()) {
            writer.withIOManager(spills);
            for (var word : words) {
                var parts = word.split("=");
                int id = Integer.parseInt(parts[0]);
                writer.write(GenericRow.ofKind(parts.length > 1 ? RowKind.INSERT : RowKind.DELETE,
                        (long) id, BinaryString.fromString("p" + id % 2),
                        BinaryString.fromString(parts[parts.length - 1]),
                        Decimal.fromBigDecimal(BigDecimal.valueOf(id, 2), 9, 2),
                        Timestamp.fromMicros(1_700_000_000_000_000L + id),
                        id % 3 == 0 ? null : new GenericArray(new int[] {id, 7})));
            }
            commit.commit(writer.prepareCommit());
        }
    }

    static void compact(FileStoreTable table) throws Exception {
        var builder = table.newBatchWriteBuilder();
        try (var writer = builder.newWrite(); var commit = builder.newCommit()) {
            writer.withIOManager(spills);
            for (var bucket : table.newSnapshotReader().bucketEntries()) {
                writer.compact(bucket.partition(), bucket.bucket(), true);
            }
            commit.commit(writer.prepareCommit());
        }
    }

    // Leaves the rows that Paimon reads in a Parquet file.
    static void export(FileStoreTable table, String file) throws Exception {
        var scan = table.newReadBuilder();
        var parquet = FileFormat.fromIdentifier("parquet", new Options());
        try (var rows = scan.newRead().createReader(scan.newScan().plan()).toCloseableIterator();
                var stream = table.fileIO().newOutputStream(new Path(file), true);
                var writer = parquet.createWriterFactory(table.rowType()).create(stream, "snappy")) {
            while (rows.hasNext()) {
                writer.addElement(rows.next());
            }
        }
    }
}
