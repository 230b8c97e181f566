/* A listing, for people. */
#ifndef INSPECT_TABLE_H
#define INSPECT_TABLE_H

#include "options.h"
#include "value.h"

#include <stdio.h>

void table_print(FILE *out, const json_t *listing, const options_t *options);

#endif
