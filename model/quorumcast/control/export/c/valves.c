/* The check on the valve of control number `j`. It is suspected when its command has moved far
 * while its position, as the measurements show it, has not. The control is then stepped back a
 * little. A valve that does not answer that probe is flagged, and its control is kept in a band. */

static void qc_restart(qc_valve *v, double command, double position) {
    v->first_control = v->mean_control;
    v->first_command = command;
    v->first_position = position;
    if (!v->suspected_rows) v->windup = v->usual_load - (position - command);
}

/* Take a row that shows nothing of the valve. Only a flag is kept. */
static void qc_forget_valve(qc_valve *v, double control, double command, double position) {
    v->suspected_rows *= v->stuck;
    v->mean_control = control;
    v->mean_position = position;
    v->usual_load = position - command;
    qc_restart(v, command, position);
}

static void qc_suspect(qc_valve *v, double push) {
    const double moved = v->mean_control - v->first_control;
    const double ratio = qc_clip(fabs(moved / push), 1 / QC_MAX_GAIN_RATIO, QC_MAX_GAIN_RATIO);
    v->centre = v->first_control;
    v->edge = QC_BAND_WIDTH * fabs(moved);
    if (!(v->windup * push > 0)) v->windup = 0;
    v->probe_step = QC_PROBE_SIZE * v->wander * ratio;
    v->suspected_rows = 1;
}

static void qc_begin_probe(qc_valve *v, double control, double command, double position) {
    const double start = qc_clip(control, v->centre - v->edge, v->centre + v->edge);
    qc_restart(v, command, position);
    v->probe = start < v->centre ? start + v->probe_step : start - v->probe_step;
}

static void qc_test_valve(qc_valve *v, int j, double push, double answer) {
    const int answered = fabs(push) > v->wander && answer * push > QC_ANSWER_SHARE * push * push;
    if (fabs(answer) > QC_CLEAR_SIZE * v->wander && (answered || !v->stuck)) {
        v->stuck = v->suspected_rows = 0;
        return;
    }
    v->suspected_rows = v->suspected_rows % (QC_CYCLE_PROBES * qc_valve_probe_rows[j]) + 1;
    /* A valve that sticks in mid-stroke is noticed late, when its control has gone far. */
    if (v->suspected_rows > qc_valve_probe_rows[j] && !v->stuck) v->stuck = 1, v->centre -= v->windup;
}

/* Take a row in which the sensors were sound. `control` is the one last applied. */
static void qc_update_valve(qc_valve *v, int j, double control, double command, double position) {
    const double push = command - v->first_command, answer = position - v->first_position, lag = qc_valve_lag[j];
    v->mean_control += (control - v->mean_control) / lag;
    v->mean_position += (position - v->mean_position) / lag;
    if (v->suspected_rows) {
        qc_test_valve(v, j, push, answer);
        if (v->suspected_rows <= 1) qc_begin_probe(v, control, command, position);
        return;
    }
    v->usual_load += (position - command - v->usual_load) / (QC_LOAD_LAGS * lag);
    v->wander *= 1 - 1 / (QC_WANDER_LAGS * lag);
    v->wander = fmax(fmax(v->wander, fabs(position - v->mean_position)), qc_valve_noise[j]);
    if (fabs(answer) > qc_valve_noise[j] + QC_QUIET_SHARE * fabs(push)) {
        qc_restart(v, command, position);
    } else if (fabs(push) > fmax(qc_valve_reach[j], QC_PROBE_SIZE * v->wander)) {
        qc_suspect(v, push);
        qc_begin_probe(v, control, command, position);
    }
}

/* The least (end 0) or the most (end 1) that the control may be now. */
static double qc_valve_band(const qc_valve *v, int j, int end) {
    if (!v->suspected_rows) return end ? INFINITY : -INFINITY;
    if (v->suspected_rows <= qc_valve_probe_rows[j]) return v->probe;
    return end ? v->centre + v->edge : v->centre - v->edge;
}

