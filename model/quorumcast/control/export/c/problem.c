/* The problem. Only the moves at some steps, the knots, are free, and those between lie on a
 * straight line. Unknowns and targets are in standard deviations, and costs in QC_COST_SCALE. */

static double qc_ahead(const double *preview, const double *single, int count, int step, int i) {
    return preview ? preview[step * count + i] : single[i];
}

static double qc_setpoint(const qc_controller *c, int step, int i) {
    if (!(c->settings.weight[i] > 0)) return 0;
    return qc_ahead(c->settings.setpoints_ahead, c->setpoints, QC_TARGETS, step, i);
}

static double qc_price(const qc_controller *c, int step, int j) {
    return qc_ahead(c->settings.control_cost_ahead, c->settings.control_cost, QC_CONTROLS, step, j);
}

/* The lower (end 0) or upper (end 1) limit of a target, as it was set. */
static double qc_given_limit(const qc_controller *c, int step, int i, int end) {
    const qc_settings *s = &c->settings;
    if (end) return qc_ahead(s->upper_limit_ahead, s->upper_limit, QC_TARGETS, step, i);
    return qc_ahead(s->lower_limit_ahead, s->lower_limit, QC_TARGETS, step, i);
}

/* The same, less the target's drift. Where that leaves no room, the forecast is centred. */
static double qc_limit(const qc_controller *c, int step, int i, int end) {
    const double effect = qc_drift_effect[step * QC_TARGETS + i];
    const double low = qc_given_limit(c, step, i, 0) - c->margins[0][i] * effect;
    const double high = qc_given_limit(c, step, i, 1) - c->margins[1][i] * effect;
    return low > high ? (low + high) / 2 : end ? high : low;
}

static double qc_given_bound(const qc_controller *c, int step, int j, int end) {
    const qc_settings *s = &c->settings;
    if (s->out_of_service[j]) return c->last[j];
    if (end) return qc_ahead(s->upper_bound_ahead, s->upper_bound, QC_CONTROLS, step, j);
    return qc_ahead(s->lower_bound_ahead, s->lower_bound, QC_CONTROLS, step, j);
}

static int qc_is_switched(int j) {
    return qc_first_level[j + 1] > qc_first_level[j];
}

/* A control's bound, narrowed to the band that a fault allows as soon as its rate limit lets it. */
static double qc_bound(const qc_controller *c, int step, int j, int end) {
    if (QC_SWITCHED && c->switched_are_fixed && qc_is_switched(j)) return c->switched[QC_SWITCHED ? step : 0][j];
    const double reach = c->rate[j] * (step + 1);
    const double own = end ? fmax(c->band[1][j], c->last[j] - reach) : fmin(c->band[0][j], c->last[j] + reach);
    return qc_clip(own, qc_given_bound(c, step, j, 0), qc_given_bound(c, step, j, 1));
}

/* The most that a control may change from the knot before, or for the first from its last value. */
static double qc_reach(const qc_controller *c, int knot, int j) {
    return c->rate[j] * qc_interval[knot];
}

/* Find bounds on the free moves that keep all moves within theirs, and leave time to reach later ones. */
static void qc_bound_knots(qc_controller *c) {
    double *low = c->free_bounds[0], *high = c->free_bounds[1];
    for (int k = QC_MOVES - 1; k >= 0; k--) {
        const int knot = k / QC_CONTROLS, j = k % QC_CONTROLS, is_last = knot == QC_KNOTS - 1;
        double least = -INFINITY, most = INFINITY;
        for (int step = qc_knot[knot] - qc_interval[knot] + 1; step < qc_knot[knot + 1]; step++) {
            least = fmax(least, qc_bound(c, step, j, 0));
            most = fmin(most, qc_bound(c, step, j, 1));
        }
        least = fmin(least, qc_bound(c, qc_knot[knot], j, 1));
        most = fmax(most, least);
        low[k] = is_last ? least : qc_clip(low[k + QC_CONTROLS] - qc_reach(c, knot + 1, j), least, most);
        high[k] = is_last ? most : qc_clip(high[k + QC_CONTROLS] + qc_reach(c, knot + 1, j), least, most);
    }
    QC_FOR(j, QC_CONTROLS) {
        const double least = low[j], most = high[j];
        low[j] = qc_clip(c->last[j] - c->rate[j], least, most);
        high[j] = qc_clip(c->last[j] + c->rate[j], least, most);
    }
}

/* Cut each free move to its rate and its bounds, of which the bounds win, and fill in the others. */
static void qc_restrain(const qc_controller *c, qc_run *run) {
    QC_FOR(k, QC_MOVES) {
        const int knot = k / QC_CONTROLS, j = k % QC_CONTROLS;
        double *move = &run->moves[qc_knot[knot]][j];
        if (knot) {
            const double before = run->moves[qc_knot[knot - 1]][j];
            *move = qc_clip(*move, before - qc_reach(c, knot, j), before + qc_reach(c, knot, j));
        }
        *move = qc_clip(*move, c->free_bounds[0][k], c->free_bounds[1][k]);
    }
    QC_FOR(step, QC_HORIZON) QC_FOR(j, QC_CONTROLS) {
        const int knot = qc_knot_before[step];
        double move = run->moves[qc_knot[knot]][j];
        if (qc_knot_share[step] > 0) move += qc_knot_share[step] * (run->moves[qc_knot[knot + 1]][j] - move);
        run->moves[step][j] = qc_clip(move, qc_bound(c, step, j, 0), qc_bound(c, step, j, 1));
    }
}

/* Add an amount that belongs to one step's move to the free moves that make up that move. */
static void qc_spread(double *by_free, int step, int j, double amount) {
    const int k = qc_knot_before[step] * QC_CONTROLS + j;
    by_free[k] += (1 - qc_knot_share[step]) * amount;
    if (qc_knot_share[step] > 0) by_free[k + QC_CONTROLS] += qc_knot_share[step] * amount;
}

static double qc_change(const qc_controller *c, const qc_run *run, int step, int j) {
    return run->moves[step][j] - (step ? run->moves[step - 1][j] : c->last[j]);
}

static void qc_add_up(const qc_controller *c, qc_run *run) {
    const qc_settings *s = &c->settings;
    run->cost = 0;
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(i, QC_TARGETS) {
            const double y = run->forecast[step][i], miss = y - qc_setpoint(c, step, i);
            const double excess = y - qc_clip(y, qc_limit(c, step, i, 0), qc_limit(c, step, i, 1));
            run->cost += s->weight[i] * miss * miss + s->limit_penalty[i] * excess * excess;
        }
        QC_FOR(j, QC_CONTROLS) {
            const double change = qc_change(c, run, step, j), away = run->moves[step][j] - s->control_target[j];
            run->cost += s->move_penalty[j] * change * change + s->control_weight[j] * away * away;
            run->cost += qc_price(c, step, j) * run->moves[step][j];
        }
    }
    run->cost /= QC_COST_SCALE;
}

/* Carry the derivatives by the free moves through the step that left its slopes. */
static void qc_carry(qc_controller *c, int step) {
    const int knots = qc_knot_before[step] + 2, acting = knots < QC_KNOTS ? knots * QC_CONTROLS : QC_MOVES;
    QC_FOR(i, QC_JOINT) {
        double *own = c->work.carried[step % 2][i];
        QC_FOR(k, QC_MOVES) own[k] = 0;
        QC_FOR(k, step ? QC_STATES : 0) qc_add(own, c->slopes[i][k], c->work.carried[1 - step % 2][k], acting);
        QC_FOR(t, QC_TAPS) {
            const int j = qc_tap_column[t] - QC_READINGS, moved = step + 1 - qc_tap_lag[t];
            if (j >= 0 && moved >= 0) qc_spread(own, moved, j, c->slopes[i][QC_STATES + t] * qc_scale[QC_READINGS + j]);
        }
    }
    QC_FOR(i, QC_TARGETS) QC_FOR(k, QC_MOVES) {
        c->by_moves[step][i][k] = (float)(c->work.carried[step % 2][QC_STATES + i][k] / qc_scale[i]);
    }
}

/* A column's value so many rows after the newest, under a run's moves. */
static double qc_value(const qc_controller *c, const qc_run *run, int row, int column) {
    if (column >= QC_READINGS && row >= 0) return run->moves[row][column - QC_READINGS];
    if (row > 0) return c->future[(row - 1) * QC_INPUTS + column - QC_OUTPUTS];
    return c->recent[QC_DEPTH + row][column];
}

/* Forecast a run's moves. Returns the most that the change of its forecast could cost. */
static double qc_simulate(qc_controller *c, qc_run *run, int derive) {
    double read[QC_READ], joint[QC_JOINT], distance = 0;
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(i, QC_STATES) read[i] = step ? joint[i] : c->states[0][i];
        QC_FOR(t, QC_TAPS) read[QC_STATES + t] = qc_value(c, run, step + 1 - qc_tap_lag[t], qc_tap_column[t]);
        qc_step(c, read, joint, derive);
        QC_FOR(i, QC_TARGETS) {
            const double change = joint[QC_STATES + i] - run->forecast[step][i];
            distance += (c->settings.weight[i] + c->limited[i] * c->settings.limit_penalty[i]) * change * change;
            run->forecast[step][i] = joint[QC_STATES + i];
        }
        if (derive) qc_carry(c, step);
    }
    qc_add_up(c, run);
    return distance / QC_COST_SCALE;
}

/* Forecast the tried moves along the tangent at the best ones. Returns the squared step. */
static double qc_extrapolate(qc_controller *c) {
    double squared = 0;
    QC_FOR(step, QC_HORIZON) QC_FOR(i, QC_TARGETS) c->tried.forecast[step][i] = c->best.forecast[step][i];
    QC_FOR(k, QC_MOVES) {
        const int first = qc_knot[k / QC_CONTROLS], j = k % QC_CONTROLS;
        const double change = (c->tried.moves[first][j] - c->best.moves[first][j]) / qc_scale[QC_READINGS + j];
        squared += change * change;
        if (change != 0) QC_FOR(step, QC_HORIZON) QC_FOR(i, QC_TARGETS) {
            c->tried.forecast[step][i] += c->by_moves[step][i][k] * change * qc_scale[i];
        }
    }
    qc_add_up(c, &c->tried);
    return squared;
}

