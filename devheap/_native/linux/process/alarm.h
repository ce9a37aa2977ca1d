/* Wakes the thread that writes dumps: when its time is up, on a signal, or to tell it to end. */
#pragma once

#include <stdbool.h>

/* The time ran out; the signal came; or the thread must end. */
typedef enum { ALARM_TIME, ALARM_SIGNAL, ALARM_END } AlarmCause;

/* `signal_number` may be 0. Call it again in a forked child. */
void alarm_set_up(int signal_number);
void alarm_end(void);

/* Waits for ever if `seconds` is negative. A process goes on while it has any thread, so with
 * `may_be_left_alone` it also gives ALARM_END once the caller is the last. */
AlarmCause alarm_wait(double seconds, bool may_be_left_alone);
