/* Controls that take only a few levels. The continuous plan is rounded so that its running sum is
 * kept, and then stretches are set to one level, or rotated by a step, while that lowers the cost. */

/* The level nearest to `wanted`. The bounds come first, and then the rate limit. */
static double qc_nearest_level(int j, double wanted, double before, double rate, double low, double high) {
    double best = wanted, least_outside = INFINITY, least_distance = INFINITY;
    int least_hasty = 1;
    for (int at = qc_first_level[j]; at < qc_first_level[j + 1]; at++) {
        const double level = qc_levels[at], outside = fabs(level - qc_clip(level, low, high));
        const double distance = fabs(level - wanted);
        const int hasty = fabs(level - before) > rate;
        if (outside != least_outside ? outside > least_outside : hasty != least_hasty ? hasty : distance >= least_distance) continue;
        best = level, least_outside = outside, least_hasty = hasty, least_distance = distance;
    }
    return best;
}

static int qc_switches(const qc_controller *c, int j) {
    return qc_is_switched(j) && !c->settings.out_of_service[j];
}

/* Put the tried moves on their levels, with what each loses by that added to the next. */
static void qc_round(qc_controller *c) {
    QC_FOR(j, QC_CONTROLS) {
        double before = c->last[j], owed = 0;
        QC_FOR(step, qc_switches(c, j) ? QC_HORIZON : 0) {
            const double wanted = step < QC_KNOTS ? c->tried.moves[step][j] + owed : before;
            before = qc_nearest_level(j, wanted, before, c->rate[j], qc_bound(c, step, j, 0), qc_bound(c, step, j, 1));
            c->tried.moves[step][j] = before;
            owed = wanted - before;
        }
    }
    qc_extrapolate(c);
}

/* Try the best run with a stretch of one control changed. `change` is the place of one of its levels
 * in qc_levels, or one of the two places after its last, which rotate the stretch one way and the
 * other. Returns whether that gives another run, and is allowed. */
static int qc_try_stretch(qc_controller *c, int j, int change, int first, int length) {
    const int count = first + length < QC_KNOTS ? length : QC_KNOTS - first, rotation = change - qc_first_level[j + 1];
    int differs = 0;
    if (rotation < 0 && c->best.moves[first][j] == qc_levels[change]) return 0;
    c->tried = c->best;
    for (int step = first; step < (first + count < QC_KNOTS ? first + count : QC_HORIZON); step++) {
        const int place = step < QC_KNOTS ? step - first : count - 1;
        const double move = rotation < 0 ? qc_levels[change] : c->best.moves[first + (place + (rotation ? count - 1 : 1)) % count][j];
        if (move == c->best.moves[step][j]) continue;
        if (move < qc_bound(c, step, j, 0) || move > qc_bound(c, step, j, 1)) return 0;
        c->tried.moves[step][j] = move, differs = 1;
    }
    QC_FOR(step, QC_HORIZON) {
        if (fabs(qc_change(c, &c->tried, step, j)) > fmax(fabs(qc_change(c, &c->best, step, j)), c->rate[j])) return 0;
    }
    if (differs) qc_extrapolate(c);
    return differs;
}

/* Make the best change of a stretch of 1, 2, 4, ... steps. Returns whether any gains. */
static int qc_change_stretch(qc_controller *c) {
    double least = c->best.cost - QC_MIN_GAIN;
    int best_control = -1, best_change = 0, best_first = 0, best_length = 0;
    QC_FOR(j, QC_CONTROLS) for (int change = qc_first_level[j]; qc_switches(c, j) && change < qc_first_level[j + 1] + 2; change++) {
        QC_FOR(first, QC_KNOTS) for (int length = 1; first + length / 2 < QC_KNOTS; length *= 2) {
            if (!qc_try_stretch(c, j, change, first, length) || !(c->tried.cost < least)) continue;
            least = c->tried.cost, best_control = j, best_change = change, best_first = first, best_length = length;
        }
    }
    if (best_control < 0) return 0;
    qc_try_stretch(c, best_control, best_change, best_first, best_length);
    c->best = c->tried;
    return 1;
}

/* Try the continuous plan on its levels, or else the last plan's switching in its place. */
static double qc_try_rounded(qc_controller *c, int as_before) {
    c->tried = c->best;
    QC_FOR(step, QC_SWITCHED ? QC_HORIZON : 0) QC_FOR(j, QC_CONTROLS) {
        if (as_before && qc_switches(c, j)) c->tried.moves[step][j] = c->switched[step][j];
    }
    qc_round(c);
    return c->tried.cost;
}

/* Put the best run on its levels, and plan any other controls around that. */
static int qc_switch(qc_controller *c) {
    qc_simulate(c, &c->best, 1);
    const double anew = qc_try_rounded(c, 0);
    if (!(qc_try_rounded(c, 1) < anew)) qc_try_rounded(c, 0);
    c->best = c->tried;
    QC_FOR(change, QC_MAX_CHANGES) if (!qc_change_stretch(c)) break;
    QC_FOR(step, QC_SWITCHED ? QC_HORIZON : 0) QC_FOR(j, QC_CONTROLS) c->switched[step][j] = c->best.moves[step][j];
    c->switched_are_fixed = 1;
    qc_bound_knots(c);
    qc_simulate(c, &c->best, 0);
    return qc_improve(c);
}

