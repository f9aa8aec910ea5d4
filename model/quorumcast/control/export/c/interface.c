/* A model predictive controller with its observer and its fault checks, exported by Quorumcast.
 *
 * It is C99 and also C++. It allocates nothing, and needs only libm. Do not compile it with
 * -ffast-math: NAN marks a missing measurement. In another file, define QC_DECLARATIONS_ONLY and
 * include this one.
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
$head
 */

#ifndef QC_DECLARED
#define QC_DECLARED

$sizes

#define QC_READINGS (QC_OUTPUTS + QC_INPUTS)
#define QC_COLUMNS (QC_READINGS + QC_CONTROLS)
#define QC_JOINT (QC_STATES + QC_OUTPUTS) /* A step gives the next state and the outputs. */
#define QC_READ (QC_STATES + QC_TAPS)     /* It reads the state, and some inputs and controls. */
#define QC_ESTIMATES (1 + 2 * QC_TARGETS + QC_CONTROLS)
#define QC_MOVES (QC_KNOTS * QC_CONTROLS) /* The moves that are free. */
#define QC_CONSTRAINTS (2 * QC_MOVES + QC_HORIZON * QC_TARGETS)

/* The flags that qc_plan returns. Whichever are set, the controls are within their bounds. */
enum {
    QC_HELD = 1,            /* No plan was made: too few rows, a bad argument or setting, or a fault. */
    QC_SENSOR_FROZEN = 2,   /* A sensor repeats one value, as no working one would. */
    QC_SENSOR_SPIKE = 4,    /* The newest measurement is ignored unless it lasts. */
    QC_NOT_CONVERGED = 8,   /* The controls are the best that were found. */
    QC_SENSOR_LOST = 16,    /* A measurement or an input has no recent value. */
    QC_SENSOR_INVALID = 32, /* A measurement or an input is outside its valid range. */
    QC_FAIL_SAFE = 64,      /* A target's fault has lasted: the controls go to their safe values. */
    QC_LIMIT_EXCEEDED = 128, /* A target is past its limits, or is forecast to pass them. */
    QC_VALVE_STUCK = 256,   /* The plant does not answer a control, which is kept from winding up. */
    QC_FUTURE_FILLED = 512  /* A value of `future` was missing or invalid, and the one before was held. */
};

/* What may be changed between two calls. qc_reset restores the exported values. The margins of the
 * tuning hold for the exported weights and move penalties, and for any that are gentler. */
typedef struct {
    double weight[QC_TARGETS], limit_penalty[QC_TARGETS];
    double lower_limit[QC_TARGETS], upper_limit[QC_TARGETS]; /* Infinite for none. */
    double lower_bound[QC_CONTROLS], upper_bound[QC_CONTROLS], max_move[QC_CONTROLS];
    double move_penalty[QC_CONTROLS], control_target[QC_CONTROLS], control_weight[QC_CONTROLS];
    double control_cost[QC_CONTROLS];
    double fail_safe[QC_CONTROLS]; /* NAN for a value that the controller chooses when it fails safe. */
    double valid_low[QC_READINGS], valid_high[QC_READINGS]; /* Of `measured`, then of `inputs`. */
    /* Previews. Each is NULL, or points to QC_HORIZON rows of values, row by row, which take the
     * place of the single ones. They are read in qc_plan, and are not copied. */
    const double *setpoints_ahead, *lower_limit_ahead, *upper_limit_ahead;
    const double *lower_bound_ahead, *upper_bound_ahead, *control_cost_ahead;
    int fail_safe_after;               /* The rows on the model alone before the controls fail safe. */
    int out_of_service[QC_CONTROLS];   /* Such a control stays where qc_apply says that it is. */
} qc_settings;

typedef struct {
    double moves[QC_HORIZON][QC_CONTROLS], forecast[QC_HORIZON][QC_TARGETS], cost;
} qc_run;

typedef struct {
    int fault, verdict; /* The latched flags of this sensor, and those of the newest row alone. */
    int good_samples, blind_rows, unsampled_rows, after_gap, unchanged_rows, repeats;
    int contradicted_rows, jumps;
    double reading, change, resolution, jitter, mean_repeats, expected;
    double believed, error, surprise, drift;
} qc_sensor;

typedef struct {
    int stuck; /* Whether this control is the cause of QC_VALVE_STUCK. */
    int suspected_rows, is_stopped, has_moved;
    double mean_control, mean_position, usual_load, trusted_load, unrest, wander;
    double first_control, first_command, first_position, windup, centre, edge, probe_start, probe_step;
} qc_valve;

typedef struct {
    int failed, returning_rows;
    double effect, safe[2][QC_CONTROLS];
} qc_fallback;

typedef struct {
    qc_settings settings;
    qc_run best;                    /* The last plan. */
    qc_sensor sensors[QC_READINGS]; /* Those of `measured`, and then of `inputs`. */
    qc_valve valves[QC_CONTROLS];

    /* The other fields are private. */
    qc_fallback fallbacks[QC_TARGETS];
    qc_run tried;
    int rows, planned, switched_are_fixed, limited[QC_TARGETS];
    double recent[QC_DEPTH + 1][QC_COLUMNS], last[QC_CONTROLS], outputs[QC_OUTPUTS];
    double states[QC_ESTIMATES][QC_JOINT], covariance[QC_STATES][QC_STATES], slopes[QC_JOINT][QC_READ];
    double setpoints[QC_TARGETS], margins[2][QC_TARGETS], band[2][QC_CONTROLS], rate[QC_CONTROLS];
    double future[QC_HORIZON * QC_INPUTS + 1], switched[QC_SWITCHED ? QC_HORIZON : 1][QC_CONTROLS];
    double free_bounds[2][QC_MOVES];
    double hessian[QC_MOVES + 1][QC_MOVES]; /* Its upper triangle, above a Cholesky factor. */
    union {
        struct { double spread[QC_JOINT][QC_JOINT], product[QC_JOINT][QC_STATES]; } filter;
        double carried[2][QC_JOINT][QC_MOVES];
        struct { double slack[QC_CONSTRAINTS][2], force[QC_CONSTRAINTS][2]; } barrier;
    } work;
    float by_moves[QC_HORIZON][QC_TARGETS][QC_MOVES];
} qc_controller;

#ifdef __cplusplus
extern "C" {
#endif

void qc_reset(qc_controller *c, const double *controls);
void qc_observe(qc_controller *c, const double *measured, const double *inputs);
/* future: the inputs of the next QC_HORIZON rows, row by row. Writes the controls to set now. */
int qc_plan(qc_controller *c, const double *setpoints, const double *future, double *controls);
void qc_apply(qc_controller *c, const double *controls);

#ifdef __cplusplus
}
#endif

#endif
#ifndef QC_DECLARATIONS_ONLY

#include <math.h>

#define QC_FOR(i, count) for (int i = 0; i < (count); i++)

$constants

