// The librdkafka settings that a stream may carry: a JSON object of strings.
#pragma once
#include "base/json.h"

#include <librdkafka/rdkafka.h>

// Only settings for reaching and reading brokers pass. Any other is ERR_INVALID, for some load code
// or run a command, and others would take the offsets out of our hands. The caller owns *out.
MUST_USE Status kafka_settings_apply(const json_t *settings, rd_kafka_conf_t **out, Error *err);

bool kafka_setting_is_secret(const char *name);
