/* From a dataset's name to its segment's path, and back. */
#ifndef SMD_SEGMENT_NAME_H
#define SMD_SEGMENT_NAME_H

#include <shmds.h>

#define SMD_FOLDER_SIZE 768

typedef struct {
    char name[SHMDS_MAX_NAME + 1];
    char name_space[SHMDS_MAX_NAMESPACE + 1];
    bool from_job;                /* the namespace is a scheduler's job, which will end */
    char folder[SMD_FOLDER_SIZE]; /* absolute, so that a chdir cannot lose the dataset */
    char path[SMD_FOLDER_SIZE + 256];
} smd_name_t;

/* SHMDS_DIR, or /dev/shm. */
shmds_status_t smd_name_folder(char folder[SMD_FOLDER_SIZE]);

/* Checks the name and the namespace. NULL gives a fresh name, or the default namespace. */
shmds_status_t smd_name_resolve(const char *name, const char *name_space, smd_name_t *out);

/* Visits each of this user's names in the folder, until `visit` fails. */
typedef shmds_status_t (*smd_name_visitor_t)(const smd_name_t *name, void *context);
shmds_status_t smd_name_each(const char *folder, smd_name_visitor_t visit, void *context);

/* Sets the error for a name that nothing has, naming any other namespace that has it. */
void smd_name_explain_absence(const smd_name_t *name, bool waited);

#endif
