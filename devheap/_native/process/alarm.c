#include "process/alarm.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

static sem_t rung;

void alarm_ring(void)
{
    int saved_errno = errno;
    sem_post(&rung);
    errno = saved_errno;
}

/* Not a Python handler, which would wait for the main thread to run Python again. */
static void ring_on_signal(int number)
{
    alarm_ring();
}

void alarm_set_up(int signal_number)
{
    sem_init(&rung, 0, 0);
    struct sigaction action = {.sa_handler = ring_on_signal, .sa_flags = SA_RESTART};
    if (signal_number != 0)
        sigaction(signal_number, &action, NULL);
}

bool alarm_wait(double seconds)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    double end = (double)deadline.tv_nsec / 1e9 + seconds;
    deadline.tv_sec += (time_t)end;
    deadline.tv_nsec = (long)((end - (double)(time_t)end) * 1e9);
    int result;
    do
        result = seconds < 0 ? sem_wait(&rung) : sem_timedwait(&rung, &deadline);
    while (result != 0 && errno == EINTR);
    return result == 0;
}
