/* Succeeds if this process may use userfaultfd. It asks the kernel, not the library. */
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    const int user_mode_only = 1;

    return syscall(SYS_userfaultfd, 0) < 0 && syscall(SYS_userfaultfd, user_mode_only) < 0;
}
