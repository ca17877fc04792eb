// Avro schemas by id, from a registry that speaks Confluent's HTTP API. It belongs to one thread.
#pragma once
#include "storage/write/avro_records.h"

typedef struct RegistrySettings {
    const char *url;                               // NULL: there is no registry.
    const char *user, *password, *token, *ca_file; // Or NULL.
} RegistrySettings;

// Fetches each schema once, and is closed with `arena`. An id that the registry does not know is
// ERR_INVALID, and whatever may be the registry's own fault is ERR_UNAVAILABLE.
AvroSchemas schema_registry_open(const RegistrySettings *settings, Arena *arena);
