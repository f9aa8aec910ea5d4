/* Controls that take only a few levels. The continuous plan is rounded so that its running sum is
 * kept, and then whole stretches are set to one level while that lowers the cost. */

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

/* Try the best run with one control at `level` over a stretch. Returns whether that is allowed. */
static int qc_try_stretch(qc_controller *c, int j, double level, int first, int length) {
    const int end = first + length < QC_KNOTS ? first + length : QC_HORIZON;
    if (c->best.moves[first][j] == level) return 0;
    c->tried = c->best;
    for (int step = first; step < end; step++) {
        if (level < qc_bound(c, step, j, 0) || level > qc_bound(c, step, j, 1)) return 0;
        c->tried.moves[step][j] = level;
    }
    QC_FOR(step, QC_HORIZON) {
        if (fabs(qc_change(c, &c->tried, step, j)) > fmax(fabs(qc_change(c, &c->best, step, j)), c->rate[j])) return 0;
    }
    qc_extrapolate(c);
    return 1;
}

/* Make the best change of a stretch of 1, 2, 4, ... steps. Returns whether any gains. */
static int qc_change_stretch(qc_controller *c) {
    double least = c->best.cost - QC_MIN_GAIN;
    int best_control = -1, best_level = 0, best_first = 0, best_length = 0;
    QC_FOR(j, QC_CONTROLS) for (int at = qc_first_level[j]; qc_switches(c, j) && at < qc_first_level[j + 1]; at++) {
        QC_FOR(first, QC_KNOTS) for (int length = 1; first + length / 2 < QC_KNOTS; length *= 2) {
            if (!qc_try_stretch(c, j, qc_levels[at], first, length) || !(c->tried.cost < least)) continue;
            least = c->tried.cost, best_control = j, best_level = at, best_first = first, best_length = length;
        }
    }
    if (best_control < 0) return 0;
    qc_try_stretch(c, best_control, qc_levels[best_level], best_first, best_length);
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

