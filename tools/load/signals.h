/* Signals: they cancel a load, end a hold, or go on to the command. */
#ifndef TOOLS_LOAD_SIGNALS_H
#define TOOLS_LOAD_SIGNALS_H

/* Records a signal instead of dying, so that a load can clean up. A repeat of it is fatal. */
void signals_catch(void);

/* The signal that has been recorded, or 0. */
int signals_caught(void);

/* Blocks the signals, so that one of the two calls below can wait for them. */
void signals_defer(void);

void signals_wait(void);

/* Runs the command, passes signals on to it, and gives its status as a shell would. */
int signals_run(char **command);

/* Lets signals end the process again. */
void signals_restore(void);

#endif
