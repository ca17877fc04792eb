// The routes that describe the server itself.
#pragma once
#include "api/api.h"

Handler get_health, get_readiness, get_metrics, get_openapi;

// The text of openapi.yaml, which the build embeds.
extern const uint8_t openapi_text[];
extern const size_t openapi_size;
