/* The solver: Gauss-Newton iterations, each a quadratic programme around the best run. One square
 * holds both the Hessian and the matrix that is factored, by their lower triangles. */

#define QC_HESSIAN(c, k, l) ((c)->hessian[l][k])
#define QC_FACTOR(c, k) ((c)->hessian[(k) + 1])

static void qc_curve(qc_controller *c) {
    const qc_settings *s = &c->settings;
    QC_FOR(k, QC_MOVES) QC_FOR(l, k + 1) QC_HESSIAN(c, k, l) = 0;
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(i, QC_TARGETS) QC_FOR(l, QC_MOVES) {
            const float *own = c->by_moves[step][i];
            const double factor = s->weight[i] * qc_scale[i] * qc_scale[i] / QC_COST_SCALE * own[l];
            if (factor != 0) for (int k = l; k < QC_MOVES; k++) QC_HESSIAN(c, k, l) += factor * own[k];
        }
        QC_FOR(j, QC_CONTROLS) {
            const int k = qc_knot_before[step] * QC_CONTROLS + j;
            const double share = qc_knot_share[step], scale = qc_scale[QC_READINGS + j];
            const double pulling = s->control_weight[j] * scale * scale / QC_COST_SCALE;
            QC_HESSIAN(c, k, k) += pulling * (1 - share) * (1 - share);
            if (!(share > 0)) continue;
            QC_HESSIAN(c, k + QC_CONTROLS, k) += pulling * (1 - share) * share;
            QC_HESSIAN(c, k + QC_CONTROLS, k + QC_CONTROLS) += pulling * share * share;
        }
    }
    QC_FOR(k, QC_MOVES) {
        const double scale = qc_scale[QC_READINGS + k % QC_CONTROLS];
        const double moving = s->move_penalty[k % QC_CONTROLS] * scale * scale / QC_COST_SCALE / qc_interval[k / QC_CONTROLS];
        QC_HESSIAN(c, k, k) += moving;
        if (k < QC_CONTROLS) continue;
        QC_HESSIAN(c, k - QC_CONTROLS, k - QC_CONTROLS) += moving;
        QC_HESSIAN(c, k, k - QC_CONTROLS) -= moving;
    }
}

/* Half the gradient of the cost without its limits. */
static void qc_gradient(const qc_controller *c, double *gradient) {
    const qc_settings *s = &c->settings;
    QC_FOR(k, QC_MOVES) gradient[k] = 0;
    QC_FOR(step, QC_HORIZON) {
        QC_FOR(i, QC_TARGETS) {
            const double miss = c->best.forecast[step][i] - qc_setpoint(c, step, i);
            const double factor = s->weight[i] * miss * qc_scale[i] / QC_COST_SCALE;
            QC_FOR(k, QC_MOVES) gradient[k] += factor * c->by_moves[step][i][k];
        }
        QC_FOR(j, QC_CONTROLS) {
            const double unit = qc_scale[QC_READINGS + j] / QC_COST_SCALE;
            const double moving = s->move_penalty[j] * qc_change(c, &c->best, step, j);
            const double pulling = s->control_weight[j] * (c->best.moves[step][j] - s->control_target[j]);
            qc_spread(gradient, step, j, (moving + pulling + qc_price(c, step, j) / 2) * unit);
            if (step) qc_spread(gradient, step - 1, j, -moving * unit);
        }
    }
}

/* Solve with the matrix in QC_FACTOR, in place. Returns whether it was positive definite. */
static int qc_solve(qc_controller *c, double *x) {
    QC_FOR(k, QC_MOVES) {
        double *row = QC_FACTOR(c, k);
        QC_FOR(l, k) row[l] = (row[l] - qc_dot(QC_FACTOR(c, l), row, l)) / QC_FACTOR(c, l)[l];
        row[k] -= qc_dot(row, row, k);
        if (!(row[k] > 0)) return 0;
        row[k] = sqrt(row[k]);
        x[k] = (x[k] - qc_dot(row, x, k)) / row[k];
    }
    for (int k = QC_MOVES - 1; k >= 0; k--) {
        x[k] /= QC_FACTOR(c, k)[k];
        qc_add(x, -x[k], QC_FACTOR(c, k), k);
    }
    return 1;
}

/* A constraint keeps its value, which is linear in the step, between two ends. It gives way by its
 * softness times its force. The bounds come first, then the rates, and then the targets' limits. */
typedef struct {
    double room[2]; /* How far the value may fall, and rise. */
    double softness, value;
    int move, before; /* The value is this move, less that one unless it is negative. */
    const float *slopes; /* Or else these times the step. */
} qc_constraint;

static qc_constraint qc_constraint_at(const qc_controller *c, int number, const double *step) {
    const int k = number % QC_MOVES, knot = k / QC_CONTROLS, j = k % QC_CONTROLS;
    qc_constraint own = {{INFINITY, INFINITY}, QC_HARD_SOFTNESS, 0, k, -1, 0};
    const double move = c->best.moves[qc_knot[knot]][j], scale = qc_scale[QC_READINGS + j];
    if (number < QC_MOVES) {
        own.room[0] = (move - c->free_bounds[0][k]) / scale;
        own.room[1] = (c->free_bounds[1][k] - move) / scale;
        own.value = step[k];
    } else if (number < 2 * QC_MOVES) {
        if (!knot) return own;
        /* A change that the bounds have forced beyond its rate limit may stay. */
        const double change = move - c->best.moves[qc_knot[knot - 1]][j];
        const double reach = fmax(qc_reach(c, knot, j), fabs(change));
        own.room[0] = (reach + change) / scale;
        own.room[1] = (reach - change) / scale;
        own.before = k - QC_CONTROLS;
        own.value = step[k] - step[own.before];
    } else {
        const int at = (number - 2 * QC_MOVES) / QC_TARGETS, i = (number - 2 * QC_MOVES) % QC_TARGETS;
        if (!c->limited[i]) return own;
        own.room[0] = (c->best.forecast[at][i] - qc_limit(c, at, i, 0)) / qc_scale[i];
        own.room[1] = (qc_limit(c, at, i, 1) - c->best.forecast[at][i]) / qc_scale[i];
        own.softness = QC_COST_SCALE / (c->settings.limit_penalty[i] * qc_scale[i] * qc_scale[i]);
        own.slopes = c->by_moves[at][i];
        if (isfinite(own.room[0]) || isfinite(own.room[1])) QC_FOR(l, QC_MOVES) own.value += own.slopes[l] * step[l];
    }
    return own;
}

/* Add a constraint's stiffness to the matrix, and its pull to the right-hand side. */
static void qc_add_constraint(qc_controller *c, const qc_constraint *own, double stiffness, double pull, double *side) {
    if (own->slopes) {
        QC_FOR(k, stiffness > 0 ? QC_MOVES : 0) {
            const double factor = stiffness * own->slopes[k];
            side[k] -= pull * own->slopes[k];
            if (factor != 0) QC_FOR(l, k + 1) QC_FACTOR(c, k)[l] += factor * own->slopes[l];
        }
        return;
    }
    side[own->move] -= pull;
    QC_FACTOR(c, own->move)[own->move] += stiffness;
    if (own->before < 0) return;
    side[own->before] += pull;
    QC_FACTOR(c, own->before)[own->before] += stiffness;
    QC_FACTOR(c, own->move)[own->before] -= stiffness;
}

static void qc_load_system(qc_controller *c, double damping, const double *gradient, double *side) {
    QC_FOR(k, QC_MOVES) {
        QC_FOR(l, k + 1) QC_FACTOR(c, k)[l] = QC_HESSIAN(c, k, l) + (k == l) * damping;
        side[k] = -gradient[k];
    }
}

/* Newton's change of a constraint's force at one end, for a `value`, towards slack * force = aim. */
static double qc_force_change(const qc_constraint *own, int end, double value, double slack, double force, double aim) {
    const double excess = (end ? value : -value) - own->room[end] - own->softness * force;
    return (excess + aim / force) / (own->softness + slack / force);
}

/* One iteration of a primal-dual interior-point method. Returns the share of its full step that it
 * took, or 0 if it failed, and leaves the mean of slack * force in `gap`. */
static double qc_barrier_step(qc_controller *c, double damping, const double *gradient, double aim, double *step, double *gap) {
    double next[QC_MOVES], share = 1;
    int count = 0;
    qc_load_system(c, damping, gradient, next);
    QC_FOR(number, QC_CONSTRAINTS) {
        const qc_constraint own = qc_constraint_at(c, number, step);
        const double *slack = c->work.barrier.slack[number], *force = c->work.barrier.force[number];
        double stiffness = 0, pull = 0;
        QC_FOR(end, 2) if (isfinite(own.room[end])) {
            stiffness += 1 / (own.softness + slack[end] / force[end]);
            pull += (2 * end - 1) * (force[end] + qc_force_change(&own, end, 0, slack[end], force[end], aim));
        }
        qc_add_constraint(c, &own, stiffness, pull, next);
    }
    if (!qc_solve(c, next)) return 0;
    *gap = 0;
    QC_FOR(pass, 2) QC_FOR(number, QC_CONSTRAINTS) { /* The first pass finds the share, the second takes it. */
        const qc_constraint own = qc_constraint_at(c, number, next);
        double *slack = c->work.barrier.slack[number], *force = c->work.barrier.force[number];
        QC_FOR(end, 2) if (isfinite(own.room[end])) {
            const double by_force = qc_force_change(&own, end, own.value, slack[end], force[end], aim);
            const double by_slack = (aim - slack[end] * (force[end] + by_force)) / force[end];
            if (pass) {
                force[end] += share * by_force;
                slack[end] += share * by_slack;
                *gap += slack[end] * force[end];
                count++;
            } else {
                if (by_force < 0) share = fmin(share, -QC_BARRIER_SHARE * force[end] / by_force);
                if (by_slack < 0) share = fmin(share, -QC_BARRIER_SHARE * slack[end] / by_slack);
            }
        }
    }
    *gap /= count;
    QC_FOR(k, QC_MOVES) step[k] += share * (next[k] - step[k]);
    return share;
}

/* The best step along the tangent. Returns whether it was found. Mostly no constraint is reached. */
static int qc_minimise(qc_controller *c, double damping, double *step) {
    double gradient[QC_MOVES], size = 1, gap, unmet = 1, share = 0.5;
    int broken = 0;
    qc_gradient(c, gradient);
    qc_load_system(c, damping, gradient, step);
    if (!qc_solve(c, step)) return 0;
    QC_FOR(k, QC_MOVES) size = fmax(size, fabs(gradient[k]));
    QC_FOR(number, QC_CONSTRAINTS) {
        const qc_constraint own = qc_constraint_at(c, number, step);
        broken |= !(-own.value <= own.room[0] && own.value <= own.room[1]);
        QC_FOR(end, 2) if (own.room[end] < 0) size = fmax(size, -own.room[end] / own.softness);
    }
    if (!broken) return 1;
    QC_FOR(k, QC_MOVES) step[k] = 0;
    QC_FOR(number, QC_CONSTRAINTS) {
        const qc_constraint own = qc_constraint_at(c, number, step);
        QC_FOR(end, 2) {
            c->work.barrier.slack[number][end] = fmax(own.room[end], 1);
            c->work.barrier.force[number][end] = size / c->work.barrier.slack[number][end];
        }
    }
    gap = size;
    QC_FOR(iteration, QC_BARRIER_ITERATIONS) {
        /* After a long step, the next may aim much lower. */
        const double aim = gap * qc_clip((1 - share) * (1 - share), QC_LEAST_AIM, QC_MOST_AIM);
        share = qc_barrier_step(c, damping, gradient, aim, step, &gap);
        if (!(share > 0)) return 0;
        unmet *= 1 - share;
        if (gap < QC_BARRIER_GAP * size && unmet < QC_TOLERANCE) return isfinite(qc_dot(step, step, QC_MOVES)) != 0;
    }
    return 0;
}

/* Improve the best run, damped as Levenberg and Marquardt do. Returns whether that converged. */
static int qc_improve(qc_controller *c) {
    double damping = QC_LEAST_DAMPING, gained_before = 0, step[QC_MOVES];
    int derived = 0, is_free = 0;
    QC_FOR(k, QC_MOVES) is_free |= c->free_bounds[0][k] < c->free_bounds[1][k];
    if (!is_free) return 1;
    for (int iteration = 0; iteration < QC_MAX_ITERATIONS && damping <= QC_MOST_DAMPING; iteration++) {
        if (!derived) {
            qc_simulate(c, &c->best, derived = 1);
            qc_curve(c);
        }
        if (!qc_minimise(c, damping, step)) {
            damping = fmax(QC_FAILED_RAISING * damping, QC_FAILED_DAMPING);
            continue;
        }
        c->tried = c->best;
        QC_FOR(k, QC_MOVES) {
            c->tried.moves[qc_knot[k / QC_CONTROLS]][k % QC_CONTROLS] += step[k] * qc_scale[QC_READINGS + k % QC_CONTROLS];
        }
        qc_restrain(c, &c->tried);
        const double squared = qc_extrapolate(c), promised = c->best.cost - c->tried.cost;
        if (!QC_LAYERS && damping == QC_LEAST_DAMPING && promised > 0) return c->best = c->tried, 1;
        const double negligible = QC_RELATIVE_GAIN * fabs(c->best.cost) + QC_ABSOLUTE_GAIN;
        if (promised <= negligible) return 1;
        double missed = qc_simulate(c, &c->tried, 0);
        const double kept = (c->best.cost - c->tried.cost) / promised;
        const int was_undamped = damping == QC_LEAST_DAMPING;
        if (kept > QC_WELL_KEPT) damping = fmax(damping / QC_EASING, QC_LEAST_DAMPING);
        else if (!(kept > QC_BADLY_KEPT)) damping += fmin(1 - kept, QC_MOST_MISSED) * promised / squared;
        if (!(kept > 0)) continue;
        c->best = c->tried, derived = 0;
        missed += (1 - kept) * (1 - kept) * promised;
        const int foretold = missed <= QC_EXACT_TANGENT || promised * promised <= negligible * gained_before;
        if (was_undamped && damping == QC_LEAST_DAMPING && foretold) return 1;
        gained_before = kept * promised;
    }
    return 0;
}

