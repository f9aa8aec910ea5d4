/* Replays a run of docs/guides/engineer.md through the exported controller.
 *
 * Each line of standard input holds a reading and the valve that Python chose for it. The C
 * controller gets the same readings, and this prints how far its moves were from Python's.
 */

#include <math.h>
#include <stdio.h>

#include "controller.c"

#define MANUAL_ROWS 60 /* The run starts in manual, as in the guide. */

int main(void) {
    static qc_controller controller;
    double setpoint = 60, valve = 50, reading, python_valve, largest_gap = 0;
    int rows_failed_safe = 0;

    qc_reset(&controller, &valve);
    for (int row = 0; scanf("%lf %lf", &reading, &python_valve) == 2; row++) {
        qc_observe(&controller, &reading, NULL);
        if (row >= MANUAL_ROWS) {
            int flags = qc_plan(&controller, &setpoint, NULL, &valve);
            rows_failed_safe += (flags & QC_FAIL_SAFE) != 0;
        }
        largest_gap = fmax(largest_gap, fabs(valve - python_valve));
        qc_apply(&controller, &python_valve); /* What the plant was really given. */
    }
    printf("rows in fail-safe: %d\n", rows_failed_safe);
    printf("largest difference from Python: %.2f%% of the valve\n", largest_gap);
    return 0;
}
