/* Keeping fork() out of critical sections. */
#ifndef SMD_BASE_FORK_H
#define SMD_BASE_FORK_H

#include <stdint.h>

/* fork() waits for this lock, so what it guards is whole in the child. It guards the library's
 * process-wide lists. Hold it only for a moment: never do slow work, warn or call a user's
 * function with it. It is not recursive. */
void smd_fork_lock(void);
void smd_fork_unlock(void);

/* For slow work that a fork must not interrupt. Between these calls fork() waits, but other threads
 * do not, and several may be between them at once. They are not recursive. The fork lock may be
 * taken between them, but not held around them. */
void smd_fork_block(void);
void smd_fork_unblock(void);

/* Waits until no thread blocks forks, as fork() does, and takes the fork lock. */
void smd_fork_lock_when_unblocked(void);

/* Differs between a process and all its forked descendants, even where process ids repeat. Store
 * it beside whatever a fork does not carry over, such as threads. */
uint64_t smd_fork_generation(void);

#endif
