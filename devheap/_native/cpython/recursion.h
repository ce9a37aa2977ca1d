/* Room on the Python stack for our own code, when the program has used all of its own. */
#pragma once

/* Lets this thread go `frames` deeper than the recursion limit. A negative number takes it back. */
void recursion_lend(int frames);
