/* shmds-inspect --doctor */
#ifndef INSPECT_DOCTOR_H
#define INSPECT_DOCTOR_H

#include <stdbool.h>

/* Prints a finding for each check, with its fix. False if no dataset could be made here. */
bool doctor(bool json);

#endif
