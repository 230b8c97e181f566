/* Read-only memory whose absent pages are reported through a userfaultfd. The only user of it. */
#ifndef SMD_FLAT_REGION_H
#define SMD_FLAT_REGION_H

#include <shmds.h>
#include <sys/types.h>

/* SHMDS_E_UNSUPPORTED, with the cause, where the kernel or a container forbids it.
 * `serves_kernel`, which may be NULL, tells whether system calls can wait for a page too. */
shmds_status_t smd_faults_open(int *fd, bool *serves_kernel);

typedef struct {
    uintptr_t address; /* of the page */
    pid_t thread;
} smd_fault_t;

/* Takes the next report, without waiting. False if there is none. */
bool smd_faults_next(int fd, smd_fault_t *out);

/* Lets the threads that wait for these pages try again. */
bool smd_faults_wake(int fd, uintptr_t address, size_t size);

/* Reserves addresses that have no access and no pages, even under mlockall(). They replace those at
 * `address` unless it is NULL. NULL, with errno, on failure. */
uint8_t *smd_region_reserve(void *address, size_t size);

/* Makes reserved pages readable. From then on, a thread that reads an absent one waits. */
shmds_status_t smd_region_register(int fd, uint8_t *pages, size_t size);

/* Each page appears whole, and its readers go on. Pages that are present stay as they are. */
shmds_status_t smd_region_fill(int fd, uint8_t *pages, const uint8_t *bytes, size_t size);
void smd_region_drop(uint8_t *pages, size_t size);
bool smd_region_has(uintptr_t page);

/* Makes every later access to the pages end with SIGBUS. */
void smd_region_lose(uint8_t *pages, size_t size);

#endif
