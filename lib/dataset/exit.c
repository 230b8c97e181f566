#include <shmds.h>

void shmds_at_exit(void)
{
}
