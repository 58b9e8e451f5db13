/* Starts and flushes XRay's flight data recorder around a program's own main, which is compiled as
 * shop_main. The runtime's headers are C++, so its functions are named here by their symbols. */
#include <stdlib.h>

int shop_main(int argc, char **argv);
int select_mode(const char *mode) __asm__("__xray_log_select_mode");
int start_log(const char *mode, const char *options) __asm__("__xray_log_init_mode");
int patch(void) __asm__("__xray_patch");
int end_log(void) __asm__("__xray_log_finalize");
int flush_log(void) __asm__("__xray_log_flushLog");

__attribute__((xray_never_instrument)) int main(int argc, char **argv) {
    select_mode("xray-fdr");
    start_log("xray-fdr", getenv("FLIGHT_OPTIONS"));
    patch();
    int status = shop_main(argc, argv);
    end_log();
    flush_log();
    return status;
}
