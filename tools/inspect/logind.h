/* systemd-logind's RemoveIPC, which empties /dev/shm of a user's files at their last logout. */
#ifndef INSPECT_LOGIND_H
#define INSPECT_LOGIND_H

/* Why this user's segments are safe from it, or NULL if they are not. */
const char *logind_why_segments_stay(void);

#endif
