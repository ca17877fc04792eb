#include "storage/iceberg/metadata_file.h"

#include "base/compress.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/iceberg/metadata_private.h"
#include "storage/store/location.h"

#include <strings.h>

#define GZIP_SUFFIX ".gz.metadata.json"

const char *metadata_file_folder(const char *location, const Properties *properties, Arena *arena)
{
    return folder_by_property(location, properties, "write.metadata.path", "metadata", arena);
}

// One more than the number that starts the file's name, as in 00007-… or v7.metadata.json.
static int64_t next_version(const char *file)
{
    const char *slash = strrchr(file, '/'), *name = slash ? slash + 1 : file;
    name += *name == 'v';
    const size_t digits = strspn(name, "0123456789");
    int64_t version;
    if (digits > 9 || (name[digits] != '-' && name[digits] != '.') ||
        !text_to_int64(bytes_at(name, digits), &version))
        return 0;
    return version + 1;
}

int64_t metadata_file_version(const char *file)
{
    return text_ends_with(file, ".metadata.json") ? next_version(file) - 1 : -1;
}

const char *metadata_file_next(const char *location, const Properties *properties,
                               const char *previous, Arena *arena)
{
    const char *codec = properties_get(properties, "write.metadata.compression-codec");
    const bool gzip = codec && strcasecmp(codec, "gzip") == 0;
    const char *name =
        arena_printf(arena, "%05lld-%s%s", previous ? (long long)next_version(previous) : 0,
                     random_uuid(arena), gzip ? GZIP_SUFFIX : ".metadata.json");
    return location_join(metadata_file_folder(location, properties, arena), name, arena);
}

Status metadata_file_write(Store *store, const char *file, Bytes text, Error *err)
{
    if (text.size > METADATA_BYTES_MAX / 2) // Never write what we could not read back.
        return FAIL(err, ERR_TOO_LARGE, "table metadata would pass the limit of %zu MB",
                    METADATA_BYTES_MAX / 2 >> 20);
    if (!text_ends_with(file, GZIP_SUFFIX))
        return store_create_soon(store, file, text, err);
    SCOPED(buffer_free) Buffer packed = {0};
    compress_append(CODEC_GZIP, 1, text, &packed); // A commit waits for this.
    return store_create_soon(store, file, buffer_bytes(&packed), err);
}

Status metadata_file_parse(Bytes contents, Arena *arena, json_t **out, Error *err)
{
    SCOPED(buffer_free) Buffer plain = {0};
    if (looks_like_gzip(contents)) {
        TRY(decompress_append(CODEC_GZIP, contents, METADATA_BYTES_MAX, &plain, err));
        contents = buffer_bytes(&plain);
    }
    return json_parse(contents, arena, out, err);
}
