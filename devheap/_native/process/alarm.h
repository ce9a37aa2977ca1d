/* Wakes the thread that writes dumps: on a signal, or to tell it to end. */
#pragma once

#include <stdbool.h>

/* `signal_number` may be 0. Call it again in a forked child. */
void alarm_set_up(int signal_number);
void alarm_ring(void);

/* Waits for ever if `seconds` is negative. False if the time ran out. */
bool alarm_wait(double seconds);
