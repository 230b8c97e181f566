/* dump NAME: writes a dataset to standard output. For each column, a line with its name in hex,
 * its dtype, whether it is masked and its shape; then its values; then any mask. */
#include <inttypes.h>
#include <shmds.h>
#include <stdio.h>

static bool dump_column(shmds_dataset_t *dataset, const shmds_column_t *column)
{
    shmds_view_t *view;

    if (shmds_view_local(dataset, column->name, &view) != SHMDS_OK)
        return false;
    uint64_t rows = shmds_view_row_count(view);
    for (const char *at = column->name; *at != '\0'; at++)
        printf("%02x", (unsigned char)*at);
    printf(" %s %d %" PRIu64, column->dtype, column->masked, rows);
    for (size_t i = 0; i < column->ndim; i++)
        printf(" %" PRIu64, column->shape[i]);
    putchar('\n');
    fwrite(shmds_view_data(view), 1, rows * column->row_size, stdout);
    if (column->masked)
        fwrite(shmds_view_mask(view), 1, rows * column->row_elements, stdout);
    shmds_view_release(view);
    return true;
}

int main(int argc, char **argv)
{
    shmds_dataset_t *dataset = NULL;
    bool ok = argc == 2 && shmds_open(argv[1], NULL, &dataset) == SHMDS_OK;

    for (size_t i = 0; ok && i < shmds_column_count(dataset); i++)
        ok = dump_column(dataset, shmds_column_at(dataset, i));
    if (!ok)
        fprintf(stderr, "dump: %s\n", shmds_last_error());
    shmds_release(dataset);
    return !ok;
}
