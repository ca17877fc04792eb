// Writes Paimon tables into the warehouse that its argument names, and beside each a Parquet file
// with the rows that Paimon reads from it.

import static org.apache.paimon.types.DataTypes.*;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.paimon.catalog.*;
import org.apache.paimon.data.*;
import org.apache.paimon.deletionvectors.*;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.*;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessageImpl;

public class PaimonSamples {
    static String warehouse;
    static Catalog catalog;

    public static void main(String[] arguments) throws Exception {
        warehouse = arguments[0];
        catalog = CatalogFactory.createCatalog(CatalogContext.create(new Path(warehouse)));
        catalog.createDatabase("db", true);
        partitioned();
        withVector("narrow", new BitmapDeletionVector());
        withVector("wide", new Bitmap64DeletionVector());
        create("keyed", ids().primaryKey("id").option("bucket", "1"));
        create("orc", ids().option("file.format", "orc"));
        write("orc", null, List.of(GenericRow.of(1L)));
        System.exit(0);
    }

    static void partitioned() throws Exception {
        var point = ROW(FIELD(0, "x", INT()), FIELD(1, "m", MAP(STRING(), ARRAY(SMALLINT()))));
        create("parts", ids().column("v", VARCHAR(9)).column("price", DECIMAL(9, 2))
                .column("at", TIMESTAMP_WITH_LOCAL_TIME_ZONE(6)).column("local", TIMESTAMP(3))
                .column("point", point).column("p", STRING()).column("day", DATE())
                .column("n", TINYINT()).partitionKeys("p", "day", "n"));
        String[] places = {"a/b=c", "longer than eight bytes \u00e9", null};
        var pairs = new GenericMap(Map.of(text("k"), new GenericArray(new short[] {1, 2})));
        write("parts", null, IntStream.range(0, 12).mapToObj(n -> GenericRow.of(
                (long) n, text("old"), Decimal.fromBigDecimal(BigDecimal.valueOf(n, 2), 9, 2),
                Timestamp.fromMicros(1_700_000_000_000_004L), Timestamp.fromEpochMillis(n),
                GenericRow.of(n, pairs), text(places[n % 3]), 19782, (byte) (n % 2 - 1))).toList());
        export("parts", "parts-first");
        catalog.alterTable(name("parts"), List.of(SchemaChange.renameColumn("v", "w"),
                SchemaChange.dropColumn("price")), false);
        catalog.alterTable(name("parts"), SchemaChange.addColumn("price", STRING()), false);
        write("parts", Map.of("p", "a/b=c", "day", "2024-02-29", "n", "0"), List.of(GenericRow.of(
                20L, text("new"), null, null, null, text("a/b=c"), 19782, (byte) 0, text("free"))));
        export("parts", "parts-last");
    }

    static void withVector(String name, DeletionVector vector) throws Exception {
        var isWide = String.valueOf(vector instanceof Bitmap64DeletionVector);
        create(name, ids().option("deletion-vectors.enabled", "true")
                .option("deletion-vectors.bitmap64", isWide));
        write(name, null, IntStream.range(0, 10).mapToObj(n -> GenericRow.of((long) n)).toList());
        var table = table(name);
        var file = table.newSnapshotReader().read().dataSplits().get(0).dataFiles().get(0);
        var deletes = BaseAppendDeleteFileMaintainer.forUnawareAppend(
                table.store().newIndexFileHandler(), table.latestSnapshot().get(), BinaryRow.EMPTY_ROW);
        vector.delete(3);
        vector.delete(7);
        deletes.notifyNewDeletionVector(file.fileName(), vector);
        var index = new IndexIncrement(deletes.persist().stream().map(e -> e.indexFile()).toList());
        try (var commit = table.newBatchWriteBuilder().newCommit()) {
            commit.commit(List.of(new CommitMessageImpl(BinaryRow.EMPTY_ROW, 0, null,
                    DataIncrement.emptyIncrement(), CompactIncrement.emptyIncrement(), index)));
        }
        export(name, name + "-last");
    }

    static Schema.Builder ids() {
        return Schema.newBuilder().column("id", BIGINT().notNull());
    }

    static BinaryString text(String value) {
        return BinaryString.fromString(value);
    }

    static Identifier name(String name) {
        return Identifier.create("db", name);
    }

    static FileStoreTable table(String name) throws Exception {
        return (FileStoreTable) catalog.getTable(name(name));
    }

    static void create(String name, Schema.Builder schema) throws Exception {
        catalog.createTable(name(name), schema.build(), false);
    }

    static void write(String name, Map<String, String> overwritten, List<GenericRow> rows) throws Exception {
        var builder = table(name).newBatchWriteBuilder().withOverwrite(overwritten);
        try (var writer = builder.newWrite(); var commit = builder.newCommit()) {
            for (var row : rows) {
                writer.write(row);
            }
            commit.commit(writer.prepareCommit());
        }
    }

    static void export(String name, String file) throws Exception {
        var table = table(name);
        var scan = table.newReadBuilder();
        var parquet = FileFormat.fromIdentifier("parquet", new Options());
        try (var rows = scan.newRead().createReader(scan.newScan().plan()).toCloseableIterator();
                var stream = table.fileIO().newOutputStream(new Path(warehouse, file), false);
                var writer = parquet.createWriterFactory(table.rowType()).create(stream, "snappy")) {
            while (rows.hasNext()) {
                writer.addElement(rows.next());
            }
        }
    }
}
