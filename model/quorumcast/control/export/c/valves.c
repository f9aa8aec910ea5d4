/* The check on the valve of control number `j`. It is suspected when its command has moved far
 * while its position, as the measurements show it, has not. The control is then held, and stepped
 * back a little. A valve that does not answer that probe is flagged, and its control is kept in a band. */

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
    v->usual_load = v->trusted_load = position - command;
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
    v->is_stopped = 0;
}

/* The control may have run to its bound while the position was still settling. */
static void qc_suspect_at_stop(qc_valve *v, int j, double control, double load) {
    v->windup = (v->trusted_load - load) / 2;
    v->trusted_load = load;
    v->centre = control - v->windup;
    v->edge = 2 * fabs(v->windup);
    v->probe_step = fmax(QC_PROBE_SIZE * v->wander, QC_STOP_PROBE * qc_valve_reach[j]);
    v->suspected_rows = v->is_stopped = 1;
}

static void qc_begin_probe(qc_valve *v, double control, double command, double position) {
    const double start = qc_clip(control, v->centre - v->edge, v->centre + v->edge);
    qc_restart(v, command, position);
    v->probe_start = start;
    v->probe_step = start > v->centre ? -fabs(v->probe_step) : fabs(v->probe_step);
}

static void qc_test_valve(qc_valve *v, int j, double push, double answer) {
    const double clear = QC_CLEAR_SIZE * v->wander;
    const int follows = fabs(push) > v->wander && answer * push > QC_ANSWER_SHARE * push * push;
    const int drifts = answer * v->probe_step > 0 && fabs(answer) > clear;
    const int upset = (drifts || fabs(answer) > fmax(clear, QC_UPSET_SHARE * qc_valve_reach[j])) && !v->stuck;
    const int ends = v->suspected_rows == 2 * qc_valve_probe_rows[j] && !v->stuck;
    /* A mere stop proves nothing unless the probe was applied, which in manual it is not. */
    const int untried = ends && v->is_stopped && fabs(push) < clear;
    if ((follows && fabs(answer) > clear) || upset || untried) {
        v->stuck = v->suspected_rows = 0;
        return;
    }
    v->suspected_rows = v->suspected_rows % (QC_CYCLE_PROBES * qc_valve_probe_rows[j]) + 1;
    if (!ends) return;
    /* A valve that sticks in mid-stroke is noticed late, when its control has gone far. */
    v->stuck = 1;
    v->centre -= v->windup;
    v->edge = fmin(v->edge, fmax(QC_BAND_WIDTH * qc_valve_reach[j], fabs(v->probe_step)));
}

/* Take a row in which the sensors were sound. `control` is the one last applied, and `room` is
 * how far that lies from its nearer bound. */
static void qc_update_valve(qc_valve *v, int j, double control, double command, double position, double room) {
    const double push = command - v->first_command, answer = position - v->first_position, lag = qc_valve_lag[j];
    v->mean_control += (control - v->mean_control) / lag;
    v->mean_position += (position - v->mean_position) / lag;
    if (v->suspected_rows) {
        qc_test_valve(v, j, push, answer);
        if (v->suspected_rows <= 1) qc_begin_probe(v, control, command, position);
        else if (v->suspected_rows == qc_valve_probe_rows[j]) qc_restart(v, command, position);
        return;
    }
    const double load = position - command;
    v->unrest += (fabs(control - v->mean_control) - v->unrest) / lag;
    v->usual_load += (load - v->usual_load) / (QC_LOAD_LAGS * lag);
    v->wander *= 1 - 1 / (QC_WANDER_LAGS * lag);
    v->wander = fmax(fmax(v->wander, fabs(position - v->mean_position)), qc_valve_noise[j]);
    const int sudden = fabs(load - v->usual_load) > QC_SUDDEN_SHARE * qc_valve_reach[j];
    /* Where the model's gain is low, the command is less than the control's own movement. */
    const double travel = fmax(fabs(push), fabs(v->mean_control - v->first_control));
    const int is_far = travel > QC_SLOW_REACH * qc_valve_reach[j] || (sudden && fabs(push) > qc_valve_reach[j]);
    const int stops = v->has_moved && v->unrest < QC_STOP_NOISE * qc_valve_noise[j];
    v->has_moved = v->unrest > qc_valve_noise[j] || (v->has_moved && !stops);
    if (stops && room < qc_valve_noise[j] && fabs(load - v->trusted_load) > QC_STOP_REACH * qc_valve_reach[j]) qc_suspect_at_stop(v, j, control, load);
    else if (fabs(answer) > qc_valve_noise[j] + QC_QUIET_SHARE * fabs(push)) qc_restart(v, command, position);
    else if (is_far && fabs(push) > 2 * QC_CLEAR_SIZE * v->wander) qc_suspect(v, push);
    if (v->suspected_rows) qc_begin_probe(v, control, command, position);
}

/* The least (end 0) or the most (end 1) that the control may be now. */
static double qc_valve_band(const qc_valve *v, int j, int end) {
    if (!v->suspected_rows) return end ? INFINITY : -INFINITY;
    const int stretch = (v->suspected_rows - 1) / qc_valve_probe_rows[j];
    if (stretch < 2) return v->probe_start + stretch * v->probe_step;
    return end ? v->centre + v->edge : v->centre - v->edge;
}

