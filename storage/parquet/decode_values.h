// Decodes the values of a page, in any encoding, to their physical form. Damaged input is
// ERR_CORRUPT, and an encoding that we do not know is ERR_UNSUPPORTED.
#pragma once
#include "base/buffer.h"
#include "storage/parquet/decode_bits.h"
#include "storage/parquet/decode_delta.h"
#include "storage/parquet/format.h"

// Bytes a decoded value: 1 for a boolean, and 0 for a byte array.
size_t physical_width(const SchemaElement *element);

// Zero-initialised, it is empty.
typedef struct PageDictionary {
    Buffer page; // Plain values, which the caller puts here.
    Buffer
        starts; // uint32_t: where each byte array's length is in `page`, then the last one's end.
    size_t count;
    size_t longest; // Byte array.
} PageDictionary;

// Checks that `page` holds `count` values, and finds them.
MUST_USE Status page_dictionary_prepare(PageDictionary *dictionary, const SchemaElement *element,
                                        size_t count, Error *err);
void page_dictionary_free(PageDictionary *dictionary);

// Zero-initialised, it is ready to be opened, and can then be opened for page after page.
typedef struct ValueDecoder {
    const SchemaElement *element;
    const PageDictionary *dictionary;
    Encoding encoding;
    size_t width;
    // Bytes to expect of a value. Values can come to more only by as much as the page holds.
    size_t value_size;
    Cursor in;
    size_t position; // In plain booleans and split streams.
    RleDecoder indexes;
    LevelDecoder flags;
    DeltaDecoder deltas, prefixes;
    Buffer previous; // The value that the next one may share a prefix with.
} ValueDecoder;

static inline bool encoding_uses_dictionary(Encoding encoding)
{
    return encoding == ENCODING_PLAIN_DICTIONARY || encoding == ENCODING_RLE_DICTIONARY;
}

// Borrows the element, the bytes and the dictionary, which matters only if the page uses one.
MUST_USE Status value_decoder_open(ValueDecoder *decoder, const SchemaElement *element,
                                   const PageHeader *header, Bytes bytes,
                                   const PageDictionary *dictionary, Error *err);
void value_decoder_free(ValueDecoder *decoder);

// Appends up to SLICE_VALUES values to `data`. For byte arrays it also appends to `ends` where in
// `data` each one ends, as a uint32_t; the caller keeps `data` small enough for that.
MUST_USE Status values_decode(ValueDecoder *decoder, size_t count, Buffer *data, Buffer *ends,
                              Error *err);
MUST_USE Status values_skip(ValueDecoder *decoder, size_t count, Error *err);

// For a page that uses a dictionary: gives indexes, which are within it.
MUST_USE Status values_decode_indexes(ValueDecoder *decoder, size_t count, uint32_t *out,
                                      Error *err);
// For a page of plain byte arrays: appends those whose byte in `keep` is set, with their lengths.
MUST_USE Status values_keep_plain(ValueDecoder *decoder, const uint8_t *keep, size_t count,
                                  Buffer *out, Error *err);
