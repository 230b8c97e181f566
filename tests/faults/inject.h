/* Makes chosen calls to the C library fail, and counts what the process holds.
 *
 * The linker wraps the library's calls. Without a sanitizer the allocator is replaced as well, so
 * that allocations inside libc, zlib and libzip fail too. */
#ifndef TESTS_FAULTS_INJECT_H
#define TESTS_FAULTS_INJECT_H

#include <stdbool.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

typedef enum {
    FAIL_ONCE,
    FAIL_FROM_THEN_ON, /* and so does every later call of the same function */
    INTERRUPT_ONCE     /* EINTR; counts only the calls that a signal can interrupt */
} fault_kind_t;

/* Lets `skip` calls pass, on whichever threads, and fails the next. */
void inject_arm(fault_kind_t kind, long skip);
/* Instead of failing it, runs `intrude` just before it. */
void inject_intrusion(void (*intrude)(void), long skip);
void inject_disarm(void);
/* While it is spared, the calls of this thread neither fail nor count. */
void inject_spare_thread(bool spare);
/* The function that has failed since the arming, or NULL. */
const char *inject_victim(void);

typedef struct {
    long heap; /* blocks, or under a sanitizer bytes */
    long mapped_bytes;
    long descriptors;
    long threads; /* started, and not joined */
} holdings_t;

holdings_t holdings_now(void);
/* Names something of which the process now has more, or gives NULL. */
const char *holdings_growth(holdings_t before);

#endif
