/* The lock that keeps forks out of short critical sections. */
#ifndef SMD_BASE_FORK_H
#define SMD_BASE_FORK_H

#include <stdint.h>

/* fork() waits for this lock, so what it guards is whole in the child. It guards the library's
 * process-wide lists, and every moment in which a descriptor with a file lock is open. It is not
 * recursive: never sleep, warn or call a user's function while holding it. */
void smd_fork_lock(void);
void smd_fork_unlock(void);

/* Differs between a process and all its forked descendants, even where process ids repeat. Store
 * it beside whatever a fork does not carry over, such as threads. */
uint64_t smd_fork_generation(void);

#endif
