/* Runs a path once for each call that it makes, with that call failing. */
#ifndef TESTS_FAULTS_SWEEP_H
#define TESTS_FAULTS_SWEEP_H

#include "faults/inject.h"
#include "faults/paths.h"

/* Gives the number of runs, or -1 after printing each run that ended with an unclear error, or
 * that leaked. Needs no Criterion, so that a child can call it. A slow path may have only every
 * `stride`th call fail, unless SHMDS_ALL_FAULTS is 1. */
long sweep(path_fn *path, const scene_t *scene, fault_kind_t kind, long stride);

#endif
