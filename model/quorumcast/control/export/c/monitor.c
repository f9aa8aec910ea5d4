/* The monitor: an extended Kalman filter on the readings that pass their checks. Beside the main
 * estimate it runs others. For each target, one runs on the model alone since its reading last
 * changed, and one does so with the controls held. For each control, one is not told of its moves. */

#define QC_NEWEST(c) ((c)->recent[QC_DEPTH])
#define QC_FIRST_HELD (1 + QC_TARGETS)
#define QC_FIRST_UNTOLD (1 + 2 * QC_TARGETS)
#define QC_FIRST_LOAD (QC_STATES - QC_TARGETS - QC_CONTROLS)
#define QC_RESTORE(name, count) QC_FOR(i, count) c->settings.name[i] = qc_default_##name[i]

void qc_reset(qc_controller *c, const double *controls) {
    unsigned char *bytes = (unsigned char *)c;
    for (unsigned long at = 0; at < sizeof *c; at++) bytes[at] = 0;
    QC_RESTORE(weight, QC_TARGETS);
    QC_RESTORE(limit_penalty, QC_TARGETS);
    QC_RESTORE(lower_limit, QC_TARGETS);
    QC_RESTORE(upper_limit, QC_TARGETS);
    QC_RESTORE(lower_bound, QC_CONTROLS);
    QC_RESTORE(upper_bound, QC_CONTROLS);
    QC_RESTORE(max_move, QC_CONTROLS);
    QC_RESTORE(move_penalty, QC_CONTROLS);
    QC_RESTORE(control_target, QC_CONTROLS);
    QC_RESTORE(control_weight, QC_CONTROLS);
    QC_RESTORE(control_cost, QC_CONTROLS);
    QC_RESTORE(fail_safe, QC_CONTROLS);
    QC_RESTORE(valid_low, QC_READINGS);
    QC_RESTORE(valid_high, QC_READINGS);
    c->settings.fail_safe_after = QC_FAIL_SAFE_AFTER;
$previews
    QC_FOR(j, QC_CONTROLS) {
        c->last[j] = isfinite(controls[j]) ? controls[j] : qc_usual[QC_READINGS + j];
        QC_FOR(i, QC_TARGETS) c->fallbacks[i].safe[0][j] = c->fallbacks[i].safe[1][j] = c->last[j];
    }
    QC_FOR(row, QC_DEPTH + 1) QC_FOR(i, QC_COLUMNS) {
        c->recent[row][i] = i < QC_READINGS ? qc_usual[i] : c->last[i - QC_READINGS];
    }
    QC_FOR(i, QC_READINGS) {
        qc_sensor *s = c->sensors + i;
        s->after_gap = 1;
        s->reading = s->believed = NAN;
        s->resolution = INFINITY;
        s->mean_repeats = QC_FIRST_REPEATS;
    }
}

void qc_apply(qc_controller *c, const double *controls) {
    QC_FOR(j, QC_CONTROLS) if (isfinite(controls[j])) QC_NEWEST(c)[QC_READINGS + j] = controls[j];
}

/* Guess the state from the newest readings alone. */
static void qc_begin(qc_controller *c) {
    double known[QC_TAPS + QC_OUTPUTS + 1];
    QC_FOR(t, QC_TAPS) known[t] = c->recent[QC_DEPTH - qc_tap_lag[t]][qc_tap_column[t]];
    QC_FOR(i, QC_OUTPUTS) known[QC_TAPS + i] = QC_NEWEST(c)[i];
    known[QC_TAPS + QC_OUTPUTS] = 1;
    QC_FOR(i, QC_STATES) {
        const double guess = qc_dot(qc_guess + i * (QC_TAPS + QC_OUTPUTS + 1), known, QC_TAPS + QC_OUTPUTS + 1);
        QC_FOR(e, QC_ESTIMATES) c->states[e][i] = guess;
        QC_FOR(k, QC_STATES) c->covariance[i][k] = qc_guess_covariance[i * QC_STATES + k];
    }
    QC_FOR(j, QC_CONTROLS) {
        /* An estimate that is not told of a control starts with its effect as a load. */
        c->states[QC_FIRST_UNTOLD + j][QC_FIRST_LOAD + j] = c->last[j] - qc_usual[QC_READINGS + j];
    }
}

/* Step every estimate into the newest row, and the main one's covariance with it. */
static void qc_predict(qc_controller *c) {
    QC_FOR(e, QC_ESTIMATES) {
        double read[QC_READ];
        QC_FOR(i, QC_STATES) read[i] = c->states[e][i];
        QC_FOR(t, QC_TAPS) {
            const int column = qc_tap_column[t], j = column - QC_READINGS;
            double *tap = read + QC_STATES + t;
            if (j >= 0 && e == QC_FIRST_UNTOLD + j) *tap = qc_usual[column];
            else if (j >= 0 && e >= QC_FIRST_HELD && e < QC_FIRST_UNTOLD) *tap = c->fallbacks[e - QC_FIRST_HELD].safe[1][j];
            else *tap = c->recent[QC_DEPTH - qc_tap_lag[t]][column];
        }
        qc_step(c, read, c->states[e], e == 0);
    }
    QC_FOR(i, QC_JOINT) {
        double *product = c->work.filter.product[i];
        QC_FOR(j, QC_STATES) product[j] = 0;
        QC_FOR(k, QC_STATES) qc_add(product, c->slopes[i][k], c->covariance[k], QC_STATES);
        QC_FOR(j, i + 1) {
            const double carried = qc_dot(product, c->slopes[j], QC_STATES) + qc_noise[i * QC_JOINT + j];
            c->work.filter.spread[i][j] = c->work.filter.spread[j][i] = carried;
        }
    }
}

/* Keep the two estimates that run on the model since a target's reading last changed. */
static void qc_follow_without(qc_controller *c, int i, int changed) {
    double *moved = c->states[1 + i], *held = c->states[QC_FIRST_HELD + i];
    const int anew = changed || isnan(c->sensors[i].believed);
    if (anew) QC_FOR(k, QC_JOINT) moved[k] = held[k] = c->states[0][k];
    const double effect = moved[QC_STATES + i] - held[QC_STATES + i];
    qc_fallback *f = c->fallbacks + i;
    if (!anew && qc_expect(c->sensors + i, i, effect - f->effect) && !c->sensors[i].fault) {
        QC_FOR(j, QC_CONTROLS) f->safe[0][j] = (f->safe[0][j] + f->safe[1][j]) / 2;
    }
    f->effect = effect;
}

/* Judge an output's sample. A sensor that is found frozen takes back what it has told. */
static int qc_passes(qc_controller *c, int i) {
    qc_sensor *s = c->sensors + i;
    const int sound = !s->fault, place = QC_STATES + i;
    if (s->repeats && qc_doubts_repeat(s, i)) {
        if (i < QC_TARGETS && sound && s->fault & QC_SENSOR_FROZEN) {
            QC_FOR(k, QC_JOINT) c->states[0][k] = c->states[1 + i][k];
            QC_FOR(j, QC_CONTROLS) c->fallbacks[i].safe[0][j] = c->fallbacks[i].safe[1][j];
        }
        return 0;
    }
    /* A disturbance may well jump, so only a target's jump is doubted. */
    const double spread = sqrt(fmax(c->work.filter.spread[place][place] - qc_sensor_noise[i] * qc_sensor_noise[i], 0));
    if (i < QC_TARGETS && qc_doubts_jump(s, i, c->states[0][place], spread)) return 0;
    qc_believe(s, i);
    return 1;
}

static void qc_filter(qc_controller *c, const int *sampled) {
    int believed[QC_OUTPUTS], runaway = 0;
    qc_predict(c);
    QC_FOR(i, QC_OUTPUTS) runaway |= !(fabs(c->states[0][QC_STATES + i] - qc_sensor_least[i]) < QC_RUNAWAY * qc_scale[i]);
    QC_FOR(i, QC_OUTPUTS) {
        if (i < QC_TARGETS) qc_follow_without(c, i, sampled[i] && !c->sensors[i].repeats);
        believed[i] = sampled[i] && qc_passes(c, i);
    }
    QC_FOR(i, QC_OUTPUTS) {
        const int place = QC_STATES + i;
        double links[QC_JOINT];
        if (!believed[i]) continue;
        QC_FOR(k, QC_JOINT) links[k] = c->work.filter.spread[place][k];
        QC_FOR(e, QC_ESTIMATES) {
            const double error = c->sensors[i].reading - c->states[e][place];
            if (i >= QC_TARGETS || e == 0 || e >= QC_FIRST_UNTOLD) qc_add(c->states[e], error / links[place], links, QC_JOINT);
        }
        QC_FOR(k, QC_JOINT) qc_add(c->work.filter.spread[k], -links[k] / links[place], links, QC_JOINT);
    }
    QC_FOR(i, QC_STATES) QC_FOR(k, QC_STATES) {
        c->covariance[i][k] = (c->work.filter.spread[i][k] + c->work.filter.spread[k][i]) / 2 * qc_fading[i] * qc_fading[k];
    }
    QC_FOR(i, QC_OUTPUTS) c->outputs[i] = c->states[0][QC_STATES + i];
    QC_FOR(e, QC_ESTIMATES) QC_FOR(k, QC_JOINT) runaway |= !(fabs(c->states[e][k]) < QC_MAX_ESTIMATE);
    if (runaway) qc_begin(c);
}

static void qc_check_sensors(qc_controller *c) {
    QC_FOR(i, QC_TARGETS) {
        const qc_sensor *s = c->sensors + i;
        qc_fallback *f = c->fallbacks + i;
        if (f->failed == QC_JUST_FAILED) f->failed = QC_FAILED_EARLIER;
        if (s->fault && s->blind_rows > c->settings.fail_safe_after) f->failed = f->failed ? f->failed : QC_JUST_FAILED;
        else if (f->failed && !s->fault) f->failed = 0, f->returning_rows = QC_RETURN_ROWS;
        else if (f->returning_rows) f->returning_rows--;
    }
}

/* The valves are judged only by a filter that is under way, on sensors that are not in doubt. */
static void qc_check_valves(qc_controller *c, int blind) {
    QC_FOR(i, QC_TARGETS) blind |= c->sensors[i].fault || qc_is_probed(c->sensors + i, i);
    QC_FOR(j, QC_CONTROLS) {
        qc_valve *v = c->valves + j;
        const double position = qc_dot(qc_load_readout + j * QC_STATES, c->states[QC_FIRST_UNTOLD + j], QC_STATES);
        const double command = position - qc_dot(qc_load_readout + j * QC_STATES, c->states[0], QC_STATES);
        const double room = fmin(c->last[j] - c->settings.lower_bound[j], c->settings.upper_bound[j] - c->last[j]);
        if (blind) qc_forget_valve(v, c->last[j], command, position);
        else qc_update_valve(v, j, c->last[j], command, position, room);
    }
}

void qc_observe(qc_controller *c, const double *measured, const double *inputs) {
    int sampled[QC_READINGS], restart = c->rows == QC_DEPTH;
    QC_FOR(row, QC_DEPTH) QC_FOR(i, QC_COLUMNS) c->recent[row][i] = c->recent[row + 1][i];
    QC_FOR(j, QC_CONTROLS) c->last[j] = QC_NEWEST(c)[QC_READINGS + j];
    QC_FOR(i, QC_READINGS) {
        qc_sensor *s = c->sensors + i;
        const int is_target = i < QC_TARGETS, first = isnan(s->reading) != 0;
        const double value = i < QC_OUTPUTS ? measured[i] : inputs ? inputs[i - QC_OUTPUTS] : (double)NAN;
        if (is_target && (first || (!s->fault && s->blind_rows < qc_sensor_period[i] && !qc_is_probed(s, i)))) {
            QC_FOR(j, QC_CONTROLS) c->fallbacks[i].safe[0][j] = c->last[j];
        }
        sampled[i] = qc_sample(s, i, value, c->settings.valid_low[i], c->settings.valid_high[i]);
        if (!sampled[i]) continue;
        QC_NEWEST(c)[i] = s->reading;
        restart |= first && is_target;
        if (is_target && !s->repeats) QC_FOR(j, QC_CONTROLS) c->fallbacks[i].safe[1][j] = c->fallbacks[i].safe[0][j];
        if (i >= QC_OUTPUTS || c->rows < QC_DEPTH) qc_believe(s, i);
    }
    c->planned >>= 1; /* A plan is a start for the next row only. */
    qc_count(&c->rows);
    if (c->rows <= QC_DEPTH) return;
    if (restart) qc_begin(c);
    qc_filter(c, sampled);
    qc_check_sensors(c);
    qc_check_valves(c, restart);
}

