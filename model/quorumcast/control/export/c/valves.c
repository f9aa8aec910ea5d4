/* The check on the valve of control number `j`. It is suspected when its command has moved far
 * while its position, as the measurements show it, has not. The control is then stepped back a
 * little. A valve that does not answer that probe is flagged, and its control is kept in a band. */

static void qc_restart(qc_valve *v, double command, double position) {
    v->first_control = v->smoothed;
    v->first_command = command;
    v->first_position = position;
}

static void qc_aim_probe(qc_valve *v) {
    v->probe = v->smoothed < v->centre ? v->smoothed + v->probe_step : v->smoothed - v->probe_step;
}

static void qc_suspect(qc_valve *v, double push) {
    const double moved = v->smoothed - v->first_control;
    const double ratio = qc_clip(fabs(moved / push), 1 / QC_MAX_GAIN_RATIO, QC_MAX_GAIN_RATIO);
    v->centre = v->first_control;
    v->edge = fabs(moved);
    v->suspected_rows = 1;
    v->probe_step = QC_PROBE_SIZE * v->wander * ratio;
    qc_aim_probe(v);
}

/* Take a row in which the sensors were sound. `control` is the one last applied. */
static void qc_update_valve(qc_valve *v, int j, double control, double command, double position) {
    const double push = command - v->first_command, answer = position - v->first_position;
    v->smoothed += (control - v->smoothed) / qc_valve_lag[j];
    if (v->suspected_rows) {
        const int answered = answer * push > QC_ANSWER_SHARE * push * push;
        if (fabs(answer) > QC_CLEAR_SIZE * v->wander && (answered || !v->stuck)) {
            v->stuck = v->suspected_rows = 0;
            v->wander = 0;
        } else {
            v->suspected_rows = v->suspected_rows % (QC_CYCLE_PROBES * qc_valve_probe_rows[j]) + 1;
            if (v->suspected_rows > qc_valve_probe_rows[j]) v->stuck = 1;
        }
        if (v->suspected_rows <= 1) {
            qc_restart(v, command, position);
            qc_aim_probe(v);
        }
    } else if (!(fabs(answer) <= qc_valve_noise[j] + QC_QUIET_SHARE * fabs(push))) {
        qc_restart(v, command, position);
        v->wander = 0;
    } else {
        v->wander = fmax(fmax(v->wander, fabs(answer)), qc_valve_noise[j]);
        if (fabs(push) > qc_valve_reach[j]) {
            qc_suspect(v, push);
            qc_restart(v, command, position);
        }
    }
}

/* The least (end 0) or the most (end 1) that the control may be now. */
static double qc_valve_band(const qc_valve *v, int j, int end) {
    if (!v->suspected_rows) return end ? INFINITY : -INFINITY;
    if (v->suspected_rows <= qc_valve_probe_rows[j]) return v->probe;
    return end ? v->centre + v->edge : v->centre - v->edge;
}

