/* libFuzzer's entry points, for the target in SHMDS_FUZZ_TARGET. tests/fuzz/run drives it. */
#include "base/system.h"
#include "fuzz/target.h"

#include <stdio.h>

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const target_t *target;

static void write_seed(const void *bytes, size_t size)
{
    static int count;
    char path[32];

    snprintf(path, sizeof path, "corpus/seed-%d", count++);
    FILE *file = fopen(path, "we");
    MUST(file != NULL && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *name = smd_env("SHMDS_FUZZ_TARGET");

    (void)count, (void)arguments;
    MUST(name != NULL && (target = target_named(name)) != NULL);
    target->seed(write_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    target->run(bytes, size);
    return 0;
}
