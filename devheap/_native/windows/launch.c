#include "system/launch.h"

#include "windows/win32.h"

#include <errno.h>
#include <string.h>
#include <wchar.h>

#include "sampler/pages.h"

enum { LONGEST_COMMAND = 32768, ENVIRONMENT_ROOM = 1 << 20, LONGEST_RUN = 300 * 1000 };

static HANDLE first_error_stream;

void launch_remember_streams(void)
{
    first_error_stream = GetStdHandle(STD_ERROR_HANDLE);
}

/* NULL if the program has closed or replaced it. */
static HANDLE error_stream(void)
{
    HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
    return stream == first_error_stream && stream != INVALID_HANDLE_VALUE ? stream : NULL;
}

/* A failed write draws no signal here, and what ends a process cannot be caught. */
void launch_begin_writing(WriteGuard *guard, Blocking blocking) {}
void launch_end_writing(const WriteGuard *guard) {}
void launch_watch_signals(bool (*may_finish)(int), void (*finish)(void)) {}
/* A library's `atexit` runs under the loader's lock, after the other threads have been killed. */
void launch_call_at_exit(void (*finish)(void)) {}

/* A console takes wide characters, whatever its code page. */
void launch_say(const char *text)
{
    wchar_t wide[4096];
    DWORD written;
    HANDLE stream = error_stream();
    if (stream != NULL && !(windows_widen(text, wide, sizeof wide / sizeof *wide) &&
                            WriteConsoleW(stream, wide, (DWORD)wcslen(wide), &written, NULL)))
        windows_write_all(stream, text, strlen(text));
}

/* Each in quotes, where a quote needs a backslash, and so does each backslash before one. */
static bool join_command(char *const arguments[], char *line)
{
    char *end = line;
    for (; *arguments != NULL; arguments++) {
        if ((size_t)(end - line) + 2 * strlen(*arguments) + 4 > LONGEST_COMMAND)
            return false;
        *end++ = '"';
        for (const char *next = *arguments; *next; *end++ = *next++) {
            char after_backslashes = next[strspn(next, "\\")];
            if (after_backslashes == '"' || after_backslashes == '\0')
                *end++ = '\\';
        }
        *end++ = '"';
        *end++ = ' ';
    }
    end[-1] = '\0';
    return true;
}

static bool join_environment(char *const variables[], wchar_t *block)
{
    for (wchar_t *end = block; *variables != NULL; end += wcslen(end) + 1) {
        if (!windows_widen(*variables++, end, (int)(block + ENVIRONMENT_ROOM - 1 - end)))
            return false;
    }
    return true;
}

static HANDLE inheritable(HANDLE handle)
{
    HANDLE copy = NULL, own = GetCurrentProcess();
    if (handle != NULL)
        DuplicateHandle(own, handle, own, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
    return copy;
}

typedef struct {
    char joined[LONGEST_COMMAND];
    wchar_t command[LONGEST_COMMAND], environment[ENVIRONMENT_ROOM];
} Texts;

/* In a group of its own, it finishes even if the user presses Ctrl-C again. */
static int start(Texts *texts, HANDLE input, PROCESS_INFORMATION *process)
{
    HANDLE output = inheritable(error_stream());
    STARTUPINFOW streams = {.cb = sizeof streams,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = inheritable(input),
                            .hStdOutput = output,
                            .hStdError = output};
    DWORD flags =
        CREATE_UNICODE_ENVIRONMENT | CREATE_NEW_PROCESS_GROUP | (output ? 0 : CREATE_NO_WINDOW);
    int error = CreateProcessW(NULL, texts->command, NULL, NULL, TRUE, flags, texts->environment,
                               NULL, &streams, process)
                    ? 0
                    : windows_errno();
    CloseHandle(streams.hStdInput);
    if (output != NULL)
        CloseHandle(output);
    return error;
}

int launch_unseen(char *const arguments[], char *const environment[], const void *input,
                  size_t input_size)
{
    Texts *texts = pages_new(sizeof *texts);
    HANDLE reading, writing;
    if (texts == NULL || !join_command(arguments, texts->joined) ||
        !windows_widen(texts->joined, texts->command, LONGEST_COMMAND) ||
        !join_environment(environment, texts->environment) ||
        !CreatePipe(&reading, &writing, NULL, 1 << 20)) {
        pages_free(texts, sizeof *texts);
        return -ENOMEM;
    }
    PROCESS_INFORMATION process;
    int error = start(texts, reading, &process);
    pages_free(texts, sizeof *texts);
    CloseHandle(reading);
    if (error == 0)
        windows_write_all(writing, input, input_size);
    CloseHandle(writing);
    if (error != 0)
        return -error;
    DWORD status = 0;
    bool has_ended = WaitForSingleObject(process.hProcess, LONGEST_RUN) == WAIT_OBJECT_0;
    if (!has_ended)
        TerminateProcess(process.hProcess, 1);
    GetExitCodeProcess(process.hProcess, &status);
    CloseHandle(process.hProcess);
    CloseHandle(process.hThread);
    return has_ended && status < 256 ? (int)status : -EINTR;
}
