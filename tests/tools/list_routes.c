// Prints the route table, a method and a path to a line.
#include "api/routes.h"

#include <stdio.h>

int main(void)
{
    const Routes routes = api_routes();
    for (size_t i = 0; i < routes.count; i++)
        printf("%s %s\n", routes.items[i].method, routes.items[i].path);
    return 0;
}
