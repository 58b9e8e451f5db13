#pragma once

/* Finds the next library's operators new and delete. It takes the loader's lock, so it is best done
 * at the start. */
void operators_resolve(void);
