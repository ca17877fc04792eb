// Records, which have a key and a value, as rows: those of a body of Debezium events, and those of
// a message broker. A record's value is a row, or with format=debezium an event.
#pragma once
#include "storage/text/charset.h"
#include "storage/text/debezium.h"
#include "storage/write/avro_records.h"

#define RECORD_WORD "record"

// Bytes whose `data` is NULL are null.
typedef struct Message {
    Bytes key, value;
    bool is_left_out;
} Message;

typedef struct Messages {
    const Message *items;
    size_t count;
    AvroSchemas schemas; // With no `find`, they are JSON.
} Messages;

// One pass over records. What it points to must last as long as the reader.
typedef struct RecordPass {
    const DebeziumOptions *debezium; // NULL for plain rows.
    RecordTarget target;
    RowSink sink;
    RecordNotes *notes;
} RecordPass;

// Readers are closed with `arena`, which also holds the notes' key. Messages are numbered from 1.
RowReader *records_of_body(TextBody *body, RecordPass pass, Arena *arena);
RowReader *records_of_messages(const Messages *messages, RecordPass pass, Arena *arena);
