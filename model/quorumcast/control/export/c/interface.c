/* A model predictive controller with its observer, exported by Quorumcast.
 *
 * C99. It allocates nothing, and needs only libm. Do not compile it with -ffast-math: NAN marks a
 * missing measurement. In another file, define QC_DECLARATIONS_ONLY and include this one.
 *
 *     static qc_controller c;
 *     qc_reset(&c, controls);                   once, with the controls as they stand
 *
 * and then for every row, at the pace of the log:
 *
 *     qc_observe(&c, measured, inputs);
 *     flags = qc_plan(&c, setpoints, future, controls);     leave this out while in manual
 *     qc_apply(&c, controls);                   what the plant was really given
 *
 * Arrays hold these columns in this order. Pass NULL for `inputs` and `future` if there are none.
 *
$columns
 */

#ifndef QC_DECLARED
#define QC_DECLARED

$sizes

#define QC_COLUMNS (QC_OUTPUTS + QC_INPUTS + QC_CONTROLS)
#define QC_JOINT (QC_STATES + QC_OUTPUTS)     /* what a step gives: the next state, and the outputs */
#define QC_READ (QC_STATES + QC_TAPS)         /* what it reads */
#define QC_MOVES (QC_FREE * QC_CONTROLS)
#define QC_ACTIVE (QC_MOVES + QC_HORIZON * QC_LIMITED + 2)

/* The flags that qc_plan returns. Whichever are set, the controls are within their bounds. */
enum {
    QC_HELD = 1,          /* too few rows, no measurement to believe, or an argument is not finite */
    QC_SENSOR_FROZEN = 2, /* a sensor repeats one value, and the model runs on without it */
    QC_SENSOR_SPIKE = 4,  /* the newest measurement is ignored unless it lasts */
    QC_NOT_CONVERGED = 8
};

typedef struct {
    double moves[QC_HORIZON][QC_CONTROLS];
    double trail[QC_HORIZON][QC_JOINT]; /* the forecast is at QC_STATES + the target's number */
    double cost;
} qc_run;

typedef struct {
    qc_run best; /* the last plan. The other fields are private. */
    qc_run tried;
    int rows, planned, factored;
    double values[QC_ROWS + QC_HORIZON][QC_COLUMNS], believed[QC_ROWS][QC_OUTPUTS];
    double state[QC_READ], setpoints[QC_TARGETS], last[QC_CONTROLS];
    double doubt[QC_JOINT][QC_JOINT], slopes[QC_JOINT][QC_READ], product[QC_JOINT][QC_JOINT];
    double carried[2][QC_JOINT][QC_MOVES], by_moves[QC_HORIZON][QC_TARGETS][QC_MOVES];
    double hessian[QC_MOVES][QC_MOVES], factor[QC_MOVES][QC_MOVES];
    double normals[QC_ACTIVE][QC_MOVES], gram[QC_ACTIVE][QC_ACTIVE];
} qc_controller;

void qc_reset(qc_controller *c, const double *controls);
void qc_observe(qc_controller *c, const double *measured, const double *inputs);
/* future: the inputs of the next QC_HORIZON rows, row by row. Writes the controls to set now. */
int qc_plan(qc_controller *c, const double *setpoints, const double *future, double *controls);
void qc_apply(qc_controller *c, const double *controls);

#endif
#ifndef QC_DECLARATIONS_ONLY

#include <math.h>

#define QC_FOR(i, count) for (int i = 0; i < (count); i++)
#define QC_FIRST_CONTROL (QC_OUTPUTS + QC_INPUTS)

$constants

