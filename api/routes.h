// Every route that the server answers.
#pragma once
#include "api/http/router.h"

Routes api_routes(void);
