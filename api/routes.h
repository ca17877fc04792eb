// Every route that the server answers.
#pragma once
#include "api/http/router.h"

Routes api_routes(void);
Routes api_probe_routes(void); // Those of a worker: health, readiness and metrics.
