#include "source/foreign.h"

#include "base/checked.h"

#include <string.h>

#define CONVERT   "read it in Python, then use shmds.create() or numpy.save()"
#define IN_PYTHON "use shmds.load() in Python, on table files alone"

static bool starts_with(const uint8_t *start, size_t size, const char *magic)
{
    return size >= strlen(magic) && memcmp(start, magic, strlen(magic)) == 0;
}

static bool is_text(const uint8_t *start, size_t size)
{
    if (starts_with(start, size, "\xff\xfe") || starts_with(start, size, "\xfe\xff")) /* UTF-16 */
        return true;
    for (size_t i = 0; i < size; i++)
        if (start[i] < ' ' && (start[i] < '\t' || start[i] > '\r'))
            return false;
    return true;
}

smd_foreign_t smd_foreign(const void *start, size_t size)
{
    static const struct {
        const char *magic;
        smd_foreign_t found;
    } known[] = {
        {"\x89HDF", {SMD_FOREIGN_OTHER, "HDF5 that is packed or damaged; unpack or copy it again"}},
        {"CDF\x01", {SMD_FOREIGN_NETCDF3, "NetCDF-3; " CONVERT}},
        {"CDF\x02", {SMD_FOREIGN_NETCDF3, "NetCDF-3; " CONVERT}},
        {"CDF\x05", {SMD_FOREIGN_NETCDF3, "NetCDF-3; " CONVERT}},
        {"PAR1", {SMD_FOREIGN_TABLE, "Parquet; " IN_PYTHON}},
        {"ARROW1", {SMD_FOREIGN_TABLE, "Arrow; " IN_PYTHON}},
        {"PK\3\4", {SMD_FOREIGN_OTHER, "a compressed zip archive; unpack it first"}},
        {"BZh", {SMD_FOREIGN_OTHER, "bzip2 data; unpack it first"}},
        {"\3757zXZ", {SMD_FOREIGN_OTHER, "xz data; unpack it first"}},
        {"\x28\xb5\x2f\xfd", {SMD_FOREIGN_OTHER, "zstd data; unpack it first"}},
        {"version https://git-lfs", {SMD_FOREIGN_OTHER, "a Git LFS pointer; run git lfs pull"}},
    };
    const uint8_t *bytes = start;

    for (size_t i = 0; i < SMD_COUNT(known); i++)
        if (starts_with(start, size, known[i].magic))
            return known[i].found;
    if (size == 0)
        return (smd_foreign_t){SMD_FOREIGN_OTHER, "empty; copy it again"};
    /* An Arrow stream starts with a marker and the length of its schema, a multiple of 8. */
    if (size >= 8 && starts_with(start, size, "\xff\xff\xff\xff") && bytes[4] % 8 == 0 &&
        (bytes[4] | bytes[5] | bytes[6]) != 0 && bytes[7] == 0)
        return (smd_foreign_t){SMD_FOREIGN_TABLE, "an Arrow stream; " IN_PYTHON};
    if (is_text(start, size))
        return (smd_foreign_t){SMD_FOREIGN_TEXT,
                               "text, such as CSV; " IN_PYTHON
                               ", with parse_options= unless the name ends in .csv"};
    return (smd_foreign_t){
        SMD_FOREIGN_OTHER,
        "of an unknown kind; if it is a raw file, give its dtype and shape; otherwise " CONVERT};
}
