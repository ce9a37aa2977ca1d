/* Keeps the ticker's signal from a program that waits for signals, or that takes ours. */
#pragma once

/* Waits for the loader, so must not have the GIL. The hooks pass calls through when idle. */
void hiding_install(void);
