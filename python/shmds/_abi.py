"""What the binding uses of shmds.h, as ctypes.

The declarations are in C, so that a test can have the compiler compare them with the header.
"""

from __future__ import annotations

import ctypes
import re
from typing import Any

# An enum's constants in order from zero, in lower case and without their prefix.
LIFETIMES = ("held", "persistent")
LAYOUTS = ("single", "shard", "replicate")
UNEVEN = ("exact", "pad", "drop")
SCOPES = ("process", "host", "group")
TYPES = (
    *("type_default", "bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64"),
    *("complex64", "complex128", "datetime64", "timedelta64", "bytes", "unicode"),
)
ID_SIZE = 16
MAX_DIMS = 32

CTYPES: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "int": ctypes.c_int,
    "double": ctypes.c_double,
    "unsigned": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "const char *": ctypes.c_char_p,
    "shmds_allgather_fn": ctypes.c_void_p,
    "shmds_make_fn": ctypes.c_void_p,
    "shmds_copy_kind_t": ctypes.c_uint,
    "shmds_layout_t": ctypes.c_uint,
    "shmds_lifetime_t": ctypes.c_uint,
    "shmds_scope_t": ctypes.c_uint,
    "shmds_status_t": ctypes.c_uint,
    "shmds_type_t": ctypes.c_uint,
    "shmds_uneven_t": ctypes.c_uint,
}


def ctype(c_type: str) -> Any:
    """The ctypes type for a C type. Pointers, other than to text, are plain addresses."""
    return ctypes.c_void_p if "*" in c_type and c_type not in CTYPES else CTYPES[c_type]


def split(declaration: str) -> tuple[str, str]:
    """The type and the name in a declaration such as `const char *name`."""
    c_type, name, _ = re.split(r"(\w+)$", declaration.strip())
    return c_type.strip(), name


class _Growable(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


def _struct(name: str, body: str) -> Any:
    members = [split(member) for member in body.split(";")]
    base = _Growable if members[0][1] == "struct_size" else ctypes.Structure
    fields = [(member, ctype(c_type)) for c_type, member in members]
    CTYPES[name] = type(name, (base,), {"_fields_": fields, "members": members})
    return CTYPES[name]


Progress = _struct("shmds_progress_t", "void *report; void *context")
Range = _struct("shmds_range_t", "uint64_t first; uint64_t count")
Column = _struct(
    "shmds_column_t",
    """const char *name; const char *dtype; shmds_type_t type; bool masked; bool ragged;
    size_t element_size; size_t ndim; const uint64_t *shape; uint64_t row_elements;
    uint64_t row_size; uint64_t entries; uint64_t bytes""",
)
ColumnSpec = _struct(
    "shmds_column_spec_t",
    """size_t struct_size; const char *name; const char *dtype; size_t ndim; const uint64_t *shape;
    bool masked; bool ragged; uint64_t entries; const void *data; const uint8_t *mask;
    const uint64_t *offsets""",
)
CreateOptions = _struct(
    "shmds_create_options_t",
    """size_t struct_size; const char *name_space; shmds_lifetime_t lifetime; shmds_layout_t layout;
    shmds_group_t *group; bool balance; const char *numa; shmds_progress_t progress""",
)
Source = _struct(
    "shmds_source_t",
    """size_t struct_size; const char *path; const char *column; const char *member; bool is_mask;
    bool big_endian; const char *dtype; size_t ndim; const uint64_t *shape; uint64_t offset""",
)
Buffers = _struct("shmds_buffers_t", "void *data; uint8_t *mask; uint64_t *offsets")
OpenOptions = _struct(
    "shmds_open_options_t",
    """size_t struct_size; const char *name_space; double timeout; const uint8_t *id;
    shmds_progress_t progress""",
)
RowsOptions = _struct("shmds_rows_options_t", "size_t struct_size; shmds_progress_t progress")
Values = _struct(
    "shmds_values_t",
    """size_t struct_size; shmds_dataset_t *dataset; const char *column; const void *data;
    const char *dtype; uint64_t count; const uint8_t *mask""",
)
BootstrapOptions = _struct(
    "shmds_bootstrap_options_t",
    """size_t struct_size; uint64_t size; bool has_size; const shmds_values_t *stratify;
    const shmds_values_t *weights; uint64_t block; shmds_progress_t progress""",
)
FoldOptions = _struct(
    "shmds_fold_options_t",
    """size_t struct_size; bool shuffle; uint64_t seed; const shmds_values_t *stratify;
    const shmds_values_t *groups; shmds_progress_t progress""",
)
GatherOptions = _struct(
    "shmds_gather_options_t",
    """size_t struct_size; shmds_type_t type; bool has_scale; double scale; double offset;
    uint8_t *mask; size_t mask_size; const void *fill; uint64_t *offsets; size_t offsets_size;
    const void *pad; uint64_t width; uint64_t *lengths; size_t lengths_size; unsigned threads;
    shmds_progress_t progress""",
)
PrefaultOptions = _struct(
    "shmds_prefault_options_t", "size_t struct_size; shmds_progress_t progress"
)
Extent = _struct(
    "shmds_extent_t",
    """shmds_type_t type; size_t element_size; size_t size; size_t elements; uint64_t entries;
    uint64_t width""",
)
BatchColumn = _struct(
    "shmds_batch_column_t",
    """size_t struct_size; const char *name; shmds_type_t type; bool has_scale; double scale;
    double offset; const void *fill; const void *pad; uint64_t width""",
)
BatchesOptions = _struct(
    "shmds_batches_options_t",
    """size_t struct_size; uint64_t start; bool drop_last; unsigned prefetch; unsigned threads;
    shmds_progress_t progress""",
)
GroupOptions = _struct(
    "shmds_group_options_t",
    """size_t struct_size; uint32_t rank; uint32_t size; shmds_allgather_fn allgather;
    void *context; const char *rendezvous; const char *tag; shmds_progress_t progress""",
)
Placement = _struct(
    "shmds_placement_t",
    """uint32_t rank; uint32_t local_rank; uint32_t local_size; uint32_t numa_node;
    uint32_t core_count; uint32_t cpu_count; const uint32_t *cpus; const char *network_device;
    uint32_t gpus_on_node; uint32_t ranks_per_gpu; int32_t gpu; int32_t gpu_rank;
    uint32_t gpu_rank_count; bool gpu_is_far; const char *gpu_pci; const char *gpu_uuid""",
)
PlacementOptions = _struct(
    "shmds_placement_options_t",
    "size_t struct_size; size_t max_ranks_per_gpu; shmds_progress_t progress",
)
Stats = _struct(
    "shmds_stats_t",
    """size_t struct_size; uint64_t local_rows; uint64_t local_bytes; uint64_t remote_rows;
    uint64_t remote_bytes; uint64_t remote_operations; bool one_sided; bool relayed;
    const char *transport""",
)
Copy = _struct(
    "shmds_copy_t",
    """const char *column; const char *dtype; const char *where; shmds_copy_kind_t kind;
    uint64_t address; uint64_t bytes""",
)
SearchOptions = _struct(
    "shmds_search_options_t",
    "size_t struct_size; uint64_t min_bytes; int64_t pid; shmds_progress_t progress",
)
WatchOptions = _struct(
    "shmds_watch_options_t",
    "size_t struct_size; bool has_limit; uint64_t limit_bytes; uint64_t min_bytes; double interval",
)
WatchReport = _struct(
    "shmds_watch_report_t",
    """size_t struct_size; uint64_t peak_private_bytes; uint64_t private_bytes;
    uint64_t copied_bytes""",
)
MemoryOptions = _struct("shmds_memory_options_t", "size_t struct_size; shmds_progress_t progress")
MemoryReport = _struct(
    "shmds_memory_report_t",
    """size_t struct_size; uint64_t processes; uint64_t datasets; uint64_t shared_bytes;
    uint64_t private_bytes; uint64_t total_bytes; uint64_t unshared_bytes; uint64_t rss_bytes;
    uint64_t pss_bytes""",
)

PROTOTYPES = """
const char *shmds_status_name(shmds_status_t);
const char *shmds_version(void);

shmds_status_t shmds_create(const char *, uint64_t, const shmds_column_spec_t *, size_t,
    const shmds_create_options_t *, shmds_dataset_t **);
shmds_status_t shmds_load(const char *, const char *const *, size_t,
    const shmds_create_options_t *, shmds_dataset_t **);
shmds_status_t shmds_load_sources(const char *, const shmds_source_t *, size_t,
    const shmds_create_options_t *, shmds_dataset_t **);
shmds_status_t shmds_build(const char *, uint64_t, const shmds_column_spec_t *, size_t,
    const shmds_create_options_t *, shmds_draft_t **);
shmds_status_t shmds_open_or_create(const char *, const char *, shmds_make_fn, void *,
    const shmds_create_options_t *, shmds_dataset_t **);
shmds_status_t shmds_draft_define(shmds_draft_t *, uint64_t, const shmds_column_spec_t *, size_t);
shmds_status_t shmds_draft_buffers(shmds_draft_t *, const char *, shmds_buffers_t *);
shmds_range_t shmds_draft_range(const shmds_draft_t *);
shmds_status_t shmds_draft_seal(shmds_draft_t *, shmds_dataset_t **);
shmds_draft_t *shmds_draft_retain(shmds_draft_t *);
void shmds_draft_discard(shmds_draft_t *);

shmds_status_t shmds_open(const char *, const shmds_open_options_t *, shmds_dataset_t **);
shmds_status_t shmds_remove(const char *, const shmds_open_options_t *);
void shmds_at_exit(int);
const char *shmds_name(const shmds_dataset_t *);
const char *shmds_namespace(const shmds_dataset_t *);
const uint8_t *shmds_id(const shmds_dataset_t *);
shmds_lifetime_t shmds_lifetime(const shmds_dataset_t *);
shmds_layout_t shmds_layout(const shmds_dataset_t *);
uint64_t shmds_row_count(const shmds_dataset_t *);
uint64_t shmds_byte_count(const shmds_dataset_t *);
shmds_range_t shmds_local_range(const shmds_dataset_t *);
size_t shmds_column_count(const shmds_dataset_t *);
const shmds_column_t *shmds_column_at(const shmds_dataset_t *, size_t);
shmds_status_t shmds_column(const shmds_dataset_t *, const char *, const shmds_column_t **);
shmds_status_t shmds_stats(shmds_dataset_t *, shmds_stats_t *);

shmds_status_t shmds_view(shmds_dataset_t *, const char *, shmds_view_t **);
shmds_status_t shmds_view_local(shmds_dataset_t *, const char *, shmds_view_t **);
shmds_status_t shmds_view_private(shmds_dataset_t *, const char *, shmds_view_t **);
shmds_status_t shmds_view_rows(shmds_dataset_t *, const char *, shmds_rows_t *, shmds_view_t **);
uint64_t shmds_view_row_count(const shmds_view_t *);
const void *shmds_view_data(const shmds_view_t *);
const uint8_t *shmds_view_mask(const shmds_view_t *);
const uint64_t *shmds_view_offsets(const shmds_view_t *);
const void *shmds_view_row(const shmds_view_t *, uint64_t);
const uint8_t *shmds_view_row_mask(const shmds_view_t *, uint64_t);
uint64_t shmds_view_row_length(const shmds_view_t *, uint64_t);
shmds_status_t shmds_prefault(shmds_dataset_t *, const char *, const shmds_prefault_options_t *);
bool shmds_is_shared(const void *, size_t);

shmds_status_t shmds_rows_all(const shmds_dataset_t *, shmds_rows_t **);
shmds_status_t shmds_rows_sequence(uint64_t, shmds_rows_t **);
uint64_t shmds_rows_count(const shmds_rows_t *);
uint64_t shmds_rows_dataset_count(const shmds_rows_t *);
shmds_status_t shmds_rows_at(const shmds_rows_t *, uint64_t, size_t, uint64_t *);
shmds_status_t shmds_rows_counts(const shmds_rows_t *, const shmds_range_t *, shmds_type_t, void *,
    size_t, const shmds_rows_options_t *);
shmds_status_t shmds_rows_slice(shmds_rows_t *, uint64_t, uint64_t, int64_t, shmds_rows_t **);
shmds_status_t shmds_rows_take(shmds_rows_t *, const uint64_t *, size_t, shmds_rows_t **);
shmds_status_t shmds_rows_split(shmds_rows_t *, uint64_t, uint64_t, shmds_uneven_t,
    shmds_rows_t **);
shmds_status_t shmds_rows_where(shmds_rows_t *, const shmds_values_t *,
    const shmds_rows_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_complete(shmds_rows_t *, shmds_dataset_t *, const char *const *, size_t,
    const shmds_rows_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_within(shmds_rows_t *, shmds_range_t, const shmds_rows_options_t *,
    shmds_rows_t **);
shmds_status_t shmds_rows_among(shmds_rows_t *, const uint64_t *, size_t,
    const shmds_rows_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_local(shmds_rows_t *, const shmds_dataset_t *,
    const shmds_rows_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_window_starts(shmds_rows_t *, const shmds_values_t *, uint64_t, double,
    const shmds_rows_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_bootstrap(shmds_rows_t *, uint64_t, uint64_t,
    const shmds_bootstrap_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_redraw(shmds_rows_t *, uint64_t, uint64_t, shmds_rows_t **);
shmds_status_t shmds_rows_subsample(shmds_rows_t *, uint64_t, uint64_t, uint64_t, shmds_rows_t **);
shmds_status_t shmds_rows_out_of_bag(shmds_rows_t *, const shmds_rows_options_t *, shmds_rows_t **);
shmds_status_t shmds_rows_shuffle(shmds_rows_t *, uint64_t, uint64_t, shmds_rows_t **);
shmds_status_t shmds_rows_fold(shmds_rows_t *, uint64_t, uint64_t, const shmds_fold_options_t *,
    shmds_rows_t **, shmds_rows_t **);
size_t shmds_rows_recipe_size(const shmds_rows_t *);
shmds_status_t shmds_rows_save(const shmds_rows_t *, void *, size_t);
shmds_status_t shmds_rows_restore(const void *, size_t, shmds_rows_t **);

shmds_status_t shmds_gather(shmds_dataset_t *, const char *, const uint64_t *, size_t, void *,
    size_t, const shmds_gather_options_t *);
shmds_status_t shmds_gather_rows(shmds_dataset_t *, const char *, const shmds_rows_t *, void *,
    size_t, const shmds_gather_options_t *);
shmds_status_t shmds_gather_size(shmds_dataset_t *, const char *, const uint64_t *, size_t,
    const shmds_gather_options_t *, shmds_extent_t *);
shmds_status_t shmds_gather_rows_size(shmds_dataset_t *, const char *, const shmds_rows_t *,
    const shmds_gather_options_t *, shmds_extent_t *);
shmds_status_t shmds_windows(shmds_dataset_t *, const char *, const uint64_t *, size_t,
    const uint64_t *, size_t, void *, size_t, const shmds_gather_options_t *);
shmds_status_t shmds_windows_size(shmds_dataset_t *, const char *, size_t, const uint64_t *, size_t,
    const shmds_gather_options_t *, shmds_extent_t *);
shmds_status_t shmds_batches(shmds_dataset_t *, shmds_rows_t *, size_t,
    const shmds_batch_column_t *, size_t, const shmds_batches_options_t *, shmds_batches_t **);

shmds_status_t shmds_group_join(const shmds_group_options_t *, shmds_group_t **);
uint32_t shmds_group_rank(const shmds_group_t *);
uint32_t shmds_group_size(const shmds_group_t *);
uint32_t shmds_group_local_rank(const shmds_group_t *);
uint32_t shmds_group_local_size(const shmds_group_t *);
uint32_t shmds_group_host(const shmds_group_t *);
uint32_t shmds_group_host_count(const shmds_group_t *);
shmds_status_t shmds_group_allgather(shmds_group_t *, const void *, size_t, void *, size_t,
    const shmds_progress_t *);

shmds_status_t shmds_placement(shmds_group_t *, const shmds_placement_options_t *,
    shmds_placement_t **);
shmds_status_t shmds_placement_bind(const shmds_placement_t *);

const char *shmds_copy_kind_name(shmds_copy_kind_t);
shmds_status_t shmds_find_copies(shmds_dataset_t *, const shmds_search_options_t *,
    shmds_copies_t **);
size_t shmds_copies_count(const shmds_copies_t *);
const shmds_copy_t *shmds_copies_at(const shmds_copies_t *, size_t);
shmds_status_t shmds_watch_start(shmds_dataset_t *, const shmds_watch_options_t *,
    shmds_watch_t **);
shmds_status_t shmds_watch_stop(shmds_watch_t *);
shmds_status_t shmds_watch_report(shmds_watch_t *, shmds_watch_report_t *, shmds_copies_t **);
shmds_status_t shmds_memory_report(shmds_scope_t, shmds_group_t *,
    const shmds_memory_options_t *, shmds_memory_report_t *);

void shmds_release(shmds_dataset_t *);
void shmds_batches_release(shmds_batches_t *);
void shmds_copies_release(shmds_copies_t *);
void shmds_draft_release(shmds_draft_t *);
void shmds_group_release(shmds_group_t *);
void shmds_placement_release(shmds_placement_t *);
void shmds_rows_release(shmds_rows_t *);
void shmds_view_release(shmds_view_t *);
void shmds_watch_release(shmds_watch_t *);
"""
