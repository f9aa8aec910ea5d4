/* The cost. Unknowns are in standard deviations of their controls, and costs in QC_COST_SCALE. */

static double qc_before(const qc_controller *c, const qc_run *run, int step, int j) {
    return step ? run->moves[step - 1][j] : c->last[j];
}

/* Cut each move to its bounds and to its rate. Where those conflict, the bounds win. */
static void qc_restrain(const qc_controller *c, qc_run *run) {
    QC_FOR(step, QC_HORIZON) QC_FOR(j, QC_CONTROLS) {
        const double before = qc_before(c, run, step, j), rate = step < QC_FREE ? qc_max_move[j] : 0;
        const double move = qc_clip(run->moves[step][j], before - rate, before + rate);
        run->moves[step][j] = qc_clip(move, qc_low[j], qc_high[j]);
    }
}

static void qc_price(const qc_controller *c, qc_run *run) {
    run->cost = 0;
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(i, QC_TARGETS) {
            const double y = run->trail[step][QC_STATES + i], miss = y - c->setpoints[i];
            const double excess = y - qc_clip(y, qc_floor[i], qc_ceiling[i]);
            run->cost += qc_weight[i] * miss * miss + qc_limit_penalty[i] * excess * excess;
        }
        QC_FOR(j, QC_CONTROLS) {
            const double change = run->moves[step][j] - qc_before(c, run, step, j);
            const double away = run->moves[step][j] - qc_control_target[j];
            run->cost += qc_move_penalty[j] * change * change + qc_control_weight[j] * away * away;
        }
    }
    run->cost /= QC_COST_SCALE;
}

/* Carry the derivatives by the free moves through the step that left its slopes. */
static void qc_carry(qc_controller *c, int step) {
    const int acting = (step < QC_FREE ? step + 1 : QC_FREE) * QC_CONTROLS;
    QC_FOR(i, QC_JOINT) {
        double *own = c->carried[step % 2][i];
        QC_FOR(k, QC_MOVES) own[k] = 0;
        QC_FOR(k, step ? QC_STATES : 0) qc_add(own, c->slopes[i][k], c->carried[1 - step % 2][k], acting);
        QC_FOR(t, QC_TAPS) {
            const int j = qc_tap_column[t] - QC_FIRST_CONTROL, moved = step + 1 - qc_tap_lag[t];
            if (j < 0 || moved < 0) continue;
            own[(moved < QC_FREE ? moved : QC_FREE - 1) * QC_CONTROLS + j] += c->slopes[i][QC_STATES + t] * qc_scale[j];
        }
    }
    QC_FOR(i, QC_TARGETS) QC_FOR(k, QC_MOVES) c->by_moves[step][i][k] = c->carried[step % 2][QC_STATES + i][k];
}

static void qc_simulate(qc_controller *c, qc_run *run, int derive) {
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(j, QC_CONTROLS) c->values[c->rows - 1 + step][QC_FIRST_CONTROL + j] = run->moves[step][j];
        qc_step(c, step ? run->trail[step - 1] : c->state, c->rows + step, run->trail[step], derive);
        if (derive) qc_carry(c, step);
    }
    qc_price(c, run);
}

/* The quadratic programme around the best run. */

static void qc_curve(qc_controller *c) {
    QC_FOR(k, QC_MOVES) QC_FOR(l, QC_MOVES) c->hessian[k][l] = 0;
    QC_FOR(step, QC_HORIZON) QC_FOR(i, QC_TARGETS) QC_FOR(k, QC_MOVES) {
        const double *own = c->by_moves[step][i];
        qc_add(c->hessian[k], qc_weight[i] / QC_COST_SCALE * own[k], own, k + 1);
    }
    QC_FOR(k, QC_MOVES) {
        const int j = k % QC_CONTROLS, held = k + QC_CONTROLS >= QC_MOVES;
        const double unit = qc_scale[j] * qc_scale[j] / QC_COST_SCALE, moving = qc_move_penalty[j] * unit;
        c->hessian[k][k] += (2 - held) * moving + qc_control_weight[j] * unit * (1 + held * (QC_HORIZON - QC_FREE));
        if (k >= QC_CONTROLS) c->hessian[k][k - QC_CONTROLS] -= moving;
    }
}

static void qc_gradient(const qc_controller *c, double *gradient) {
    const qc_run *run = &c->best;
    QC_FOR(k, QC_MOVES) gradient[k] = 0;
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(i, QC_TARGETS) {
            const double miss = run->trail[step][QC_STATES + i] - c->setpoints[i];
            qc_add(gradient, qc_weight[i] / QC_COST_SCALE * miss, c->by_moves[step][i], QC_MOVES);
        }
        QC_FOR(j, QC_CONTROLS) {
            const int k = (step < QC_FREE ? step : QC_FREE - 1) * QC_CONTROLS + j;
            const double move = run->moves[step][j], unit = qc_scale[j] / QC_COST_SCALE;
            const double moving = qc_move_penalty[j] * (move - qc_before(c, run, step, j)) * unit;
            gradient[k] += moving + qc_control_weight[j] * (move - qc_control_target[j]) * unit;
            if (step && step < QC_FREE) gradient[k - QC_CONTROLS] -= moving;
        }
    }
}

/* Solve L·x = b, and Lᵀ·x = b, in place. The rows of L lie `stride` apart. */
static void qc_forward(const double *lower, int stride, int count, double *x) {
    QC_FOR(i, count) x[i] = (x[i] - qc_dot(lower + i * stride, x, i)) / lower[i * stride + i];
}

static void qc_backward(const double *lower, int stride, int count, double *x) {
    for (int i = count - 1; i >= 0; i--) {
        x[i] /= lower[i * stride + i];
        qc_add(x, -x[i], lower + i * stride, i);
    }
}

/* Turn row `i` of a symmetric matrix into that of its Cholesky factor. Returns whether it could. */
static int qc_factor_row(double *lower, int stride, int i) {
    double *row = lower + i * stride;
    qc_forward(lower, stride, i, row);
    row[i] = sqrt(row[i] - qc_dot(row, row, i));
    return row[i] > 0;
}

typedef struct {
    int number; /* bounds first, then rates, then the soft limits of each step and target */
    double side, room, softness, force;
} qc_constraint;

/* A constraint's value after `step`, and its ends. */
static double qc_constrained(const qc_controller *c, int number, const double *step, double *ends) {
    const int k = number % QC_MOVES, j = k % QC_CONTROLS, row = k / QC_CONTROLS;
    if (number >= 2 * QC_MOVES) {
        const int at = (number - 2 * QC_MOVES) / QC_TARGETS, i = (number - 2 * QC_MOVES) % QC_TARGETS;
        const double y = c->best.trail[at][QC_STATES + i];
        ends[0] = qc_floor[i] - y, ends[1] = qc_ceiling[i] - y;
        return qc_limit_penalty[i] > 0 ? qc_dot(c->by_moves[at][i], step, QC_MOVES) : qc_clip(0, ends[0], ends[1]);
    }
    const double before = qc_before(c, &c->best, row, j);
    const int rate = number >= QC_MOVES && row;
    QC_FOR(end, 2) {
        const double reach = before + (end ? qc_max_move[j] : -qc_max_move[j]);
        const double bound = row ? (end ? qc_high[j] : qc_low[j]) : qc_clip(reach, qc_low[j], qc_high[j]);
        ends[end] = ((rate ? reach : bound) - c->best.moves[row][j]) / qc_scale[j];
    }
    return rate ? step[k] - step[k - QC_CONTROLS] : step[k];
}

/* Add the constraint that `step` breaks most. Returns whether there is one. */
static int qc_add_worst(qc_controller *c, qc_constraint *active, int count, const double *step, const double *pull) {
    qc_constraint *worst = active + count;
    double most = QC_TOLERANCE, ends[2], *normal = c->normals[count];
    char taken[2 * QC_MOVES + QC_HORIZON * QC_TARGETS] = {0};
    QC_FOR(a, count) taken[active[a].number] = 1;
    QC_FOR(number, (int)sizeof taken) {
        const int soft = number - 2 * QC_MOVES;
        if (taken[number] || (soft < 0 && number >= QC_MOVES && number < QC_MOVES + QC_CONTROLS)) continue;
        const double value = qc_constrained(c, number, step, ends);
        const double stiffness = soft < 0 ? 1 : qc_limit_penalty[soft % QC_TARGETS] / QC_COST_SCALE;
        QC_FOR(end, 2) {
            const double side = 2 * end - 1, excess = side * (value - ends[end]) * sqrt(stiffness);
            if (excess > most) most = excess, *worst = (qc_constraint){number, side, side * ends[end], soft < 0 ? 0 : 1 / stiffness, 0};
        }
    }
    if (most <= QC_TOLERANCE) return 0;
    const int soft = worst->number - 2 * QC_MOVES, k = worst->number % QC_MOVES;
    QC_FOR(l, QC_MOVES) {
        const int unit = (l == k) - (worst->number >= QC_MOVES && l == k - QC_CONTROLS);
        normal[l] = worst->side * (soft < 0 ? unit : c->by_moves[soft / QC_TARGETS][soft % QC_TARGETS][l]);
    }
    qc_forward(c->factor[0], QC_MOVES, QC_MOVES, normal);
    worst->room += qc_dot(normal, pull, QC_MOVES);
    worst->softness += 1e-12 * qc_dot(normal, normal, QC_MOVES); /* so that they may be redundant */
    return 1;
}

/* Find the forces of the active constraints, and drop those that would have to pull. The last
 * `count - from` are new. Returns how many stay, or -1. */
static int qc_balance(qc_controller *c, qc_constraint *active, int from, int count) {
    for (;;) {
        double forces[QC_ACTIVE], share = 1;
        int dropped = -1;
        for (int a = from; a < count; a++) {
            QC_FOR(b, a + 1) c->gram[a][b] = qc_dot(c->normals[a], c->normals[b], QC_MOVES);
            c->gram[a][a] += active[a].softness;
            if (!qc_factor_row(c->gram[0], QC_ACTIVE, a)) return -1;
        }
        QC_FOR(a, count) forces[a] = -active[a].room;
        qc_forward(c->gram[0], QC_ACTIVE, count, forces);
        qc_backward(c->gram[0], QC_ACTIVE, count, forces);
        QC_FOR(a, count) {
            const double until = active[a].force / (active[a].force - forces[a]);
            if (forces[a] < 0 && until < share) share = until, dropped = a;
        }
        QC_FOR(a, count) active[a].force += share * (forces[a] - active[a].force);
        if (dropped < 0) return count;
        for (int a = from = dropped; a < count - 1; a++) {
            active[a] = active[a + 1];
            QC_FOR(k, QC_MOVES) c->normals[a][k] = c->normals[a + 1][k];
        }
        count--;
    }
}

/* The best step along the tangent, by a dual active-set method. Returns whether it was found. */
static int qc_minimise(qc_controller *c, double damping, double *step) {
    qc_constraint active[QC_ACTIVE];
    double pull[QC_MOVES];
    QC_FOR(k, c->factored && damping == QC_LEAST_DAMPING ? 0 : QC_MOVES) {
        QC_FOR(l, k + 1) c->factor[k][l] = c->hessian[k][l] + (k == l) * damping;
        if (!qc_factor_row(c->factor[0], QC_MOVES, k)) return c->factored = 0;
    }
    c->factored = !QC_LAYERS && damping == QC_LEAST_DAMPING; /* a linear model's never changes */
    qc_gradient(c, pull);
    qc_forward(c->factor[0], QC_MOVES, QC_MOVES, pull);
    for (int turn = 0, count = 0; turn < 10 * QC_ACTIVE && count >= 0 && count < QC_ACTIVE; turn++) {
        QC_FOR(k, QC_MOVES) step[k] = -pull[k];
        QC_FOR(a, count) qc_add(step, -active[a].force, c->normals[a], QC_MOVES);
        qc_backward(c->factor[0], QC_MOVES, QC_MOVES, step);
        if (!qc_add_worst(c, active, count, step, pull)) return isfinite(qc_dot(step, step, QC_MOVES));
        count = qc_balance(c, active, count, count + 1);
    }
    return 0;
}

/* Gauss–Newton iterations, damped as Levenberg and Marquardt do. Returns whether they converged. */
static int qc_improve(qc_controller *c) {
    double damping = QC_LEAST_DAMPING, gained_before = 0, step[QC_MOVES];
    int derived = c->factored;
    for (int iteration = 0; iteration < QC_ITERATIONS && damping <= QC_MOST_DAMPING; iteration++) {
        if (!derived) qc_simulate(c, &c->best, derived = 1), qc_curve(c);
        if (!qc_minimise(c, damping, step)) {
            damping = fmax(100 * damping, 1e-6);
            continue;
        }
        c->tried = c->best;
        QC_FOR(k, QC_MOVES) c->tried.moves[k / QC_CONTROLS][k % QC_CONTROLS] += step[k] * qc_scale[k % QC_CONTROLS];
        qc_restrain(c, &c->tried);
        QC_FOR(k, QC_MOVES) {
            const int row = k / QC_CONTROLS, j = k % QC_CONTROLS;
            step[k] = (c->tried.moves[row][j] - c->best.moves[row][j]) / qc_scale[j];
        }
        QC_FOR(row, QC_HORIZON) QC_FOR(i, QC_TARGETS) {
            c->tried.trail[row][QC_STATES + i] += qc_dot(c->by_moves[row][i], step, QC_MOVES);
        }
        qc_price(c, &c->tried);
        const double promised = c->best.cost - c->tried.cost;
        if (c->factored && promised > 0) return c->best = c->tried, 1;
        const double negligible = QC_RELATIVE_GAIN * c->best.cost + QC_ABSOLUTE_GAIN;
        if (promised <= negligible) return 1;
        qc_simulate(c, &c->tried, 0);
        const double kept = (c->best.cost - c->tried.cost) / promised;
        if (kept > QC_WELL_KEPT) damping = fmax(damping / QC_EASING, QC_LEAST_DAMPING);
        else if (!(kept > QC_BADLY_KEPT)) damping += fmin(1 - kept, QC_MOST_MISSED) * promised / qc_dot(step, step, QC_MOVES);
        if (!(kept > 0)) continue;
        c->best = c->tried, derived = 0;
        if (damping == QC_LEAST_DAMPING && promised * promised <= negligible * gained_before) return 1;
        gained_before = kept * promised;
    }
    return 0;
}

/* Start from the best of the last plan, holding still, and stepping one control to another level. */
static void qc_start(qc_controller *c) {
    QC_FOR(step, QC_HORIZON) QC_FOR(j, QC_CONTROLS) {
        c->best.moves[step][j] = c->planned ? c->best.moves[step + (step < QC_HORIZON - 1)][j] : c->last[j];
    }
    qc_restrain(c, &c->best);
    qc_simulate(c, &c->best, 0);
    for (int guess = -1; guess < (QC_LAYERS ? QC_LEVELS * QC_CONTROLS : 0); guess++) {
        QC_FOR(step, QC_HORIZON) QC_FOR(j, QC_CONTROLS) {
            const int stepped = guess >= 0 && guess % QC_CONTROLS == j;
            c->tried.moves[step][j] = stepped ? qc_levels[guess] : c->last[j];
        }
        qc_restrain(c, &c->tried);
        qc_simulate(c, &c->tried, 0);
        if (c->tried.cost < c->best.cost) c->best = c->tried;
    }
}

int qc_plan(qc_controller *c, const double *setpoints, const double *future, double *controls) {
    int flags = c->rows < QC_FEWEST_ROWS ? QC_HELD : qc_estimate(c);
    QC_FOR(i, QC_TARGETS) c->setpoints[i] = qc_weight[i] > 0 ? setpoints[i] : 0;
    QC_FOR(step, QC_HORIZON) QC_FOR(i, QC_INPUTS) {
        c->values[c->rows + step][QC_OUTPUTS + i] = future[step * QC_INPUTS + i];
    }
    if (!(flags & QC_HELD)) qc_start(c);
    if (!(flags & QC_HELD) && !isfinite(c->best.cost)) flags |= QC_HELD;
    if (!(flags & QC_HELD) && !qc_improve(c)) flags |= QC_NOT_CONVERGED;
    c->planned = flags & QC_HELD ? 0 : 2;
    QC_FOR(j, QC_CONTROLS) {
        controls[j] = flags & QC_HELD ? qc_clip(c->last[j], qc_low[j], qc_high[j]) : c->best.moves[0][j];
    }
    qc_apply(c, c->last);
    return flags;
}

#endif
