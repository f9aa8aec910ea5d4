/* One plan: what the faults allow, where the solver starts, and the flags. */

static int qc_is_size(double value) {
    return isfinite(value) && value >= 0;
}

/* Whether the settings pose a problem. Setpoints and prices show in the cost if they do not. */
static int qc_settings_are_sound(const qc_controller *c) {
    const qc_settings *s = &c->settings;
    int sound = 1;
    QC_FOR(i, QC_TARGETS) {
        sound &= qc_is_size(s->weight[i]) && qc_is_size(s->limit_penalty[i]);
        QC_FOR(step, QC_HORIZON) sound &= qc_given_limit(c, step, i, 0) <= qc_given_limit(c, step, i, 1);
    }
    QC_FOR(j, QC_CONTROLS) {
        sound &= qc_is_size(s->move_penalty[j]) && qc_is_size(s->control_weight[j]) && s->max_move[j] >= 0;
        QC_FOR(step, QC_HORIZON) sound &= qc_is_size(qc_given_bound(c, step, j, 1) - qc_given_bound(c, step, j, 0));
    }
    return sound;
}

/* The lowest (end 0) or highest (end 1) limit of a target over the horizon. */
static double qc_loosest_limit(const qc_controller *c, int i, int end) {
    double loosest = qc_given_limit(c, 0, i, end);
    QC_FOR(step, QC_HORIZON) {
        loosest = end ? fmax(loosest, qc_given_limit(c, step, i, 1)) : fmin(loosest, qc_given_limit(c, step, i, 0));
    }
    return loosest;
}

static int qc_is_limited(const qc_controller *c, int i) {
    int limited = 0;
    QC_FOR(step, QC_HORIZON) QC_FOR(end, 2) limited |= isfinite(qc_given_limit(c, step, i, end)) != 0;
    return limited && c->settings.limit_penalty[i] > 0;
}

/* Start from the best of the last plan, holding still, and stepping one control to another level. */
static void qc_start(qc_controller *c) {
    QC_FOR(step, QC_HORIZON) QC_FOR(j, QC_CONTROLS) {
        const int later = c->planned == 1 && step < QC_HORIZON - 1;
        c->best.moves[step][j] = c->planned ? c->best.moves[step + later][j] : c->last[j];
        if (QC_SWITCHED) c->switched[QC_SWITCHED ? step : 0][j] = c->best.moves[step][j];
    }
    c->switched_are_fixed = 0;
    qc_bound_knots(c);
    qc_restrain(c, &c->best);
    qc_simulate(c, &c->best, 0);
    for (int guess = -1; guess < (QC_LAYERS ? QC_TRIED_LEVELS * QC_CONTROLS : 0); guess++) {
        QC_FOR(j, QC_CONTROLS) {
            const double low = qc_bound(c, 0, j, 0), high = qc_bound(c, 0, j, 1);
            const double least = qc_clip(qc_least[QC_READINGS + j], low, high), most = qc_clip(qc_most[QC_READINGS + j], low, high);
            const double level = least + (most - least) * (guess / QC_CONTROLS) / (QC_TRIED_LEVELS - 1);
            QC_FOR(step, QC_HORIZON) c->tried.moves[step][j] = guess >= 0 && guess % QC_CONTROLS == j ? level : c->last[j];
        }
        qc_restrain(c, &c->tried);
        qc_simulate(c, &c->tried, 0);
        if (c->tried.cost < c->best.cost) c->best = c->tried;
    }
}

/* The cost of where the targets head while `controls` are held: their forecast at the horizon's end,
 * continued in a straight line for another horizon. Of a target that integrates, only that ramp counts. */
static double qc_miss_when_held(qc_controller *c, const double *controls) {
    double miss = 0;
    QC_FOR(j, QC_CONTROLS) {
        const double held = isfinite(c->settings.fail_safe[j]) ? c->settings.fail_safe[j] : controls[j];
        QC_FOR(step, QC_HORIZON) c->tried.moves[step][j] = qc_clip(held, qc_given_bound(c, 0, j, 0), qc_given_bound(c, 0, j, 1));
    }
    qc_simulate(c, &c->tried, 0);
    QC_FOR(i, QC_TARGETS) {
        const int last = QC_HORIZON - 1;
        const double end = c->tried.forecast[last][i], ramp = QC_HORIZON * (end - c->tried.forecast[last ? last - 1 : 0][i]);
        const double heading = end + ramp, error = heading - qc_setpoint(c, last, i);
        const double excess = heading - qc_clip(heading, qc_given_limit(c, last, i, 0), qc_given_limit(c, last, i, 1));
        if (!(c->settings.weight[i] > 0 || c->limited[i])) continue;
        if (qc_integrates[i]) miss += ramp * ramp / (qc_scale[i] * qc_scale[i]);
        else miss += (c->settings.weight[i] * error * error + c->settings.limit_penalty[i] * excess * excess) / QC_COST_SCALE;
    }
    return miss;
}

/* Choose the controls to hold for a failed target, once for each failure. The last that were chosen
 * on good readings may overdrive the plant in the middle of a setpoint change. The present ones, or
 * else the last move of a new plan, take their place if they lead clearly nearer to the setpoints. */
static void qc_choose_hold(qc_controller *c, int i) {
    qc_fallback *f = c->fallbacks + i;
    const double *choices[3] = {f->safe[0], c->last, c->best.moves[QC_HORIZON - 1]};
    const int count = f->failed == QC_JUST_FAILED ? 3 : 2;
    double misses[3], least = INFINITY;
    int is_open = 0, chosen = 0;
    QC_FOR(j, QC_CONTROLS) is_open |= !isfinite(c->settings.fail_safe[j]);
    if (f->failed == QC_HOLD_CHOSEN || isnan(c->sensors[i].believed) || !is_open) return;
    if (f->failed == QC_JUST_FAILED) {
        QC_FOR(j, QC_CONTROLS) c->band[0][j] = -INFINITY, c->band[1][j] = INFINITY, c->rate[j] = c->settings.max_move[j];
        c->planned = 0;
        qc_start(c);
        if (isfinite(c->best.cost)) qc_improve(c);
        if (QC_SWITCHED) qc_switch(c);
    }
    QC_FOR(k, count) least = fmin(least, misses[k] = qc_miss_when_held(c, choices[k]));
    for (int k = count - 1; k >= 0; k--) if (misses[k] <= QC_HOLD_RATIO * least + QC_HOLD_SLACK) chosen = k;
    QC_FOR(j, QC_CONTROLS) f->safe[0][j] = choices[chosen][j];
    f->failed = QC_HOLD_CHOSEN;
}

/* Set the controls' bands and rates as the faults allow. Returns whether they fail safe. */
static int qc_guard(qc_controller *c) {
    int failed = -1, probed = -1, left = 0;
    QC_FOR(i, QC_TARGETS) {
        const qc_sensor *s = c->sensors + i;
        c->margins[0][i] = fmin(s->drift + qc_drift_noise[i], 0);
        c->margins[1][i] = fmax(s->drift - qc_drift_noise[i], 0);
        c->limited[i] = qc_is_limited(c, i);
        if (!(c->settings.weight[i] > 0 || c->limited[i])) continue; /* Its sensor is not needed. */
        if (c->fallbacks[i].returning_rows > left) left = c->fallbacks[i].returning_rows;
        if (probed < 0 && !s->fault && qc_is_probed(s, i)) probed = i;
        if (!c->fallbacks[i].failed && !isnan(s->believed)) continue;
        if (failed < 0 || s->blind_rows > c->sensors[failed].blind_rows) failed = i;
    }
    if (failed >= 0) qc_choose_hold(c, failed);
    QC_FOR(j, QC_CONTROLS) {
        const double given = c->settings.fail_safe[j];
        c->rate[j] = c->settings.max_move[j];
        if (failed >= 0) {
            c->band[0][j] = c->band[1][j] = isfinite(given) ? given : c->fallbacks[failed].safe[0][j];
        } else if (probed >= 0) {
            c->band[0][j] = c->band[1][j] = c->fallbacks[probed].safe[0][j];
        } else if (qc_is_switched(j)) { /* It cannot wind up, and has no small moves to make. */
            c->band[0][j] = -INFINITY, c->band[1][j] = INFINITY;
        } else {
            QC_FOR(end, 2) c->band[end][j] = qc_valve_band(c->valves + j, j, end);
            const double span = qc_most[QC_READINGS + j] - qc_least[QC_READINGS + j];
            if (left) c->rate[j] = fmin(c->rate[j], QC_RETURN_RATE * (QC_RETURN_ROWS + 1 - left) * span);
        }
    }
    return failed >= 0;
}

/* Copy the inputs ahead. Returns whether any was replaced by the one before it. */
static int qc_read_future(qc_controller *c, const double *future) {
    int filled = 0;
    QC_FOR(i, QC_INPUTS) {
        const int column = QC_OUTPUTS + i;
        double held = QC_NEWEST(c)[column];
        QC_FOR(step, QC_HORIZON) {
            const double value = future ? future[step * QC_INPUTS + i] : (double)NAN;
            if (isfinite(value) && c->settings.valid_low[column] <= value && value <= c->settings.valid_high[column]) held = value;
            else filled = 1;
            c->future[step * QC_INPUTS + i] = held;
        }
    }
    return filled;
}

/* Whether a target is past its limits now, or its forecast passes them with its drift. */
static int qc_exceeds_limits(const qc_controller *c, int i) {
    const qc_sensor *s = c->sensors + i;
    const double estimate = c->outputs[i], reading = s->blind_rows ? estimate : s->believed;
    const double noise = QC_READING_NOISE * qc_sensor_noise[i];
    double excess = fmax(qc_loosest_limit(c, i, 0) - fmin(estimate, reading + noise),
                         fmax(estimate, reading - noise) - qc_loosest_limit(c, i, 1));
    QC_FOR(step, QC_HORIZON) QC_FOR(end, 2) {
        const double y = c->best.forecast[step][i] + c->margins[end][i] * qc_drift_effect[step * QC_TARGETS + i];
        excess = fmax(excess, fabs(y - qc_clip(y, qc_given_limit(c, step, i, 0), qc_given_limit(c, step, i, 1))));
    }
    return excess > qc_slight_excess[i];
}

/* Keep the controls where they are, within any bounds that make sense. */
static int qc_hold(qc_controller *c, double *controls) {
    QC_FOR(j, QC_CONTROLS) {
        const double low = qc_given_bound(c, 0, j, 0), high = qc_given_bound(c, 0, j, 1);
        controls[j] = qc_is_size(high - low) ? qc_clip(c->last[j], low, high) : c->last[j];
        if (qc_switches(c, j)) controls[j] = qc_nearest_level(j, controls[j], c->last[j], INFINITY, low, high);
    }
    c->planned = 0;
    return QC_HELD;
}

int qc_plan(qc_controller *c, const double *setpoints, const double *future, double *controls) {
    int flags = qc_read_future(c, future) ? (int)QC_FUTURE_FILLED : 0;
    QC_FOR(i, QC_READINGS) flags |= c->sensors[i].fault | c->sensors[i].verdict;
    QC_FOR(j, QC_CONTROLS) if (c->valves[j].stuck) flags |= QC_VALVE_STUCK;
    if (c->rows < QC_MIN_ROWS || !qc_settings_are_sound(c)) return flags | qc_hold(c, controls);
    QC_FOR(i, QC_TARGETS) c->setpoints[i] = setpoints ? setpoints[i] : (double)NAN;
    if (qc_guard(c)) flags |= QC_FAIL_SAFE | QC_HELD;
    qc_start(c);
    if (isfinite(c->best.cost)) {
        if (!qc_improve(c)) flags |= QC_NOT_CONVERGED;
    } else if (!(flags & QC_FAIL_SAFE)) {
        return flags | qc_hold(c, controls);
    }
    if (QC_SWITCHED && !qc_switch(c)) flags |= QC_NOT_CONVERGED;
    QC_FOR(i, QC_TARGETS) if (qc_exceeds_limits(c, i)) flags |= QC_LIMIT_EXCEEDED;
    QC_FOR(j, QC_CONTROLS) controls[j] = c->best.moves[0][j];
    c->planned = 2;
    return flags;
}

#endif
